"""Runs in Spark's own environment: executes each line of JSON on its input as Python, and answers on a pipe."""

import json
import os
import sys
import traceback

from pyspark.sql import SparkSession

names = {"spark": SparkSession.builder.getOrCreate()}  # starts Java now, so that no snippet makes it download a jar
with os.fdopen(int(sys.argv[1]), "w", buffering=1) as answers:
    for line in sys.stdin:
        try:
            exec(json.loads(line), names)
            print("null", file=answers)
        except Exception:
            print(json.dumps(traceback.format_exc(0).replace("\n\tat ", " at ")[:1500]), file=answers)
