"""Runs one step's code. The outcome's shape is the one that main.mjs reads."""

import ast
import json
import os
import sys
import traceback

FILE = "step.py"


def evaluate(code, scope):
    module = ast.parse(code, FILE)
    last = module.body[-1] if module.body else None
    ends_with_value = isinstance(last, ast.Expr)
    try:
        compile(module, FILE, "exec")
    except SyntaxError as error:
        if error.msg != "'return' outside function":
            raise
        if ends_with_value:
            module.body[-1] = ast.copy_location(ast.Return(last.value), last)
        wrapper = ast.parse("def step(): pass")
        wrapper.body[0].body = module.body
        exec(compile(wrapper, FILE, "exec"), scope)
        return scope["step"]()
    if ends_with_value:
        module.body.pop()
    exec(compile(module, FILE, "exec"), scope)
    return eval(compile(ast.Expression(last.value), FILE, "eval"), scope) if ends_with_value else None


def exact_int(digits):
    """A JavaScript number holds 53 bits, so a longer integer becomes text."""
    return int(digits) if len(digits) < 18 and abs(int(digits)) < 2**53 else digits


def distinct_keys(pairs):
    if len(dict(pairs)) < len(pairs):
        raise ValueError("two keys of a dict are the same text as JSON")
    return dict(pairs)


def exact_json(value):
    exact = json.loads(json.dumps(value, allow_nan=False), parse_int=exact_int, object_pairs_hook=distinct_keys)
    return json.dumps(exact, ensure_ascii=False, separators=(",", ":"))


def outcome(code, variables, environment):
    try:
        os.environ.update(environment)
        value = evaluate(code, {"__name__": "__main__", "variables": variables, "environment": environment})
        if value is None:
            return {}
        return {"json": exact_json(value)}
    except MemoryError:
        return {"outOfMemory": True}
    except SystemExit as error:
        return {"error": f"The code exited with {error.code!r}"} if error.code else {}
    except SyntaxError as error:
        return {"error": f"SyntaxError: {error.msg} (line {error.lineno})"}
    except BaseException as error:
        lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == FILE]
        where = f" (line {lines[-1]})" if lines else ""
        return {"error": f"{type(error).__name__}: {error}{where}"}
    finally:
        sys.__stdout__.flush()


def run(request):
    return json.dumps(outcome(**json.loads(request)))


run
