"""Usage: validate.py SCHEMA GLOB... Checks YAML files against a JSON Schema."""

import json
import sys
from pathlib import Path

import jsonschema
import yaml

schema = json.loads(Path(sys.argv[1]).read_text())
jsonschema.Draft7Validator.check_schema(schema)
validator = jsonschema.Draft7Validator(schema)
paths = [path for pattern in sys.argv[2:] for path in sorted(Path().glob(pattern))]
faults = [
    f"{path}: {error.json_path}: {error.message}"
    for path in paths
    for error in validator.iter_errors(yaml.safe_load(path.read_text()))
]
print(*faults, f"checked {len(paths)} files", sep="\n")
sys.exit(1 if faults else 0)
