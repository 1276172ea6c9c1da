import gzip
import random
import zipfile
from unittest.mock import patch

from lakegate.readers.delimited import reader


def test_the_small_members_of_a_zip_are_parsed_together_into_one_data_file(site):
    with zipfile.ZipFile(site.source / "orders.zip", "w") as archive:
        archive.writestr("README", random.Random(0).randbytes(2**20))
        for number in range(100):
            content = f"id,item\n{number},a\n".encode()
            archive.writestr(
                *(
                    (f"orders_{number}.csv.gz", gzip.compress(content))
                    if number % 2
                    else (f"orders_{number}.csv", content)
                )
            )
    with patch.object(reader, "parse", wraps=reader.parse) as parse:
        site.load()
    calls = [call.args for call in parse.call_args_list]
    assert [len(block.lines) - 1 for block, head in calls if not head.source.sample] == [100]
    assert sorted(site.rows()) == [(number, "a") for number in range(100)]
    assert len(site.table().scan().plan_files()) == 1
