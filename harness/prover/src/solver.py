"""Runs Bitwuzla for `solver.rs`. It prints its version, and then answers each line of JSON with another."""
import json
import sys

import bitwuzla
from bitwuzla import Option, Result


def answer(script: str, seconds: int) -> dict[str, object]:
    options = bitwuzla.Options()
    options.set(Option.PRODUCE_MODELS, True)
    options.set(Option.TIME_LIMIT_PER, 1000 * seconds)
    parser = bitwuzla.Parser(bitwuzla.TermManager(), options)
    parser.parse(script, parse_only=True, parse_file=False)
    solver = parser.bitwuzla()
    result = solver.check_sat()
    if result != Result.SAT:
        return {"answer": "Unsatisfiable" if result == Result.UNSAT else "TimedOut", "model": []}
    variables = [term for term in parser.get_declared_funs() if term.symbol().startswith("v")]
    variables.sort(key=lambda term: int(term.symbol()[1:]))
    values = [solver.get_value(term) for term in variables]
    return {"answer": "Satisfiable", "model": [int(value.value(2), 2) % 2**128 for value in values]}


print(bitwuzla.version(), flush=True)
for line in sys.stdin:
    print(json.dumps(answer(**json.loads(line))), flush=True)
