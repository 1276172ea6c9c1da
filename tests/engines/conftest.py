"""Real Spark, in one Java process for all the tests."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from lakegate.upkeep.connect.engines import snippet
from tests.servers import service

_PATIENCE_SECONDS = 300
_SETTINGS = {
    "master": "local[1]",
    "driver.host": "127.0.0.1",
    "driver.bindAddress": "127.0.0.1",
    "driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.timezone=UTC",
    "ui.enabled": "false",
    "sql.shuffle.partitions": "1",
    "sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
}


class Spark:
    def __init__(self, process, answers, folder):
        self._process, self._answers, self._result = process, answers, folder / "result"

    def run(self, code):
        print(json.dumps(code), file=self._process.stdin, flush=True)
        assert select.select([self._answers], [], [], _PATIENCE_SECONDS)[0], "Spark does not answer"
        error = json.loads(self._answers.readline())
        if error:
            raise AssertionError(error)

    def open(self, site, **variables):
        """A new session, made by what `lakegate connect spark` prints."""
        self.run(f"spark.stop(); os.environ.update({variables!r})" if variables else "spark.stop()")
        self.run(snippet(site.project.workspace, "spark"))
        return self

    def execute(self, *statements):
        for statement in statements:
            self.run(f"spark.sql({statement!r}).collect()")

    def query(self, query):
        self.run(f"spark.sql({query!r}).coalesce(1).write.mode('overwrite').parquet({str(self._result)!r})")
        return pq.read_table(self._result)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    home, folder = Path(service("LAKEGATE_TEST_ENGINES"), "spark"), tmp_path_factory.mktemp("spark")
    settings = _SETTINGS | {"driver.extraLibraryPath": home / "lib", "local.dir": folder}
    (folder / "spark-defaults.conf").write_text("".join(f"spark.{name} {value}\n" for name, value in settings.items()))
    variables = {
        "SPARK_CONF_DIR": str(folder),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": str(home / "bin/python"),
    }
    variables["PATH"] = f"{home}/bin:{os.environ['PATH']}"
    ours, theirs = os.pipe()
    with (
        (folder / "log").open("w") as log,
        os.fdopen(ours) as answers,
        subprocess.Popen(
            [home / "bin/python", Path(__file__).with_name("spark_server.py"), str(theirs)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[theirs],
            env=variables,
            cwd=folder,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        os.close(theirs)
        started = Spark(process, answers, folder)
        try:
            started.run("import os")
            yield started
        finally:
            os.killpg(process.pid, signal.SIGKILL)
