# Runs the request's code as the main module. It follows prelude.py.
import linecache
import traceback
import types

code, runner = request["code"], sys.modules["__main__"]
linecache.cache["<code>"] = (len(code), None, code.splitlines(True), "<code>")
main = sys.modules["__main__"] = types.ModuleType("__main__")
sys.path.insert(0, os.getcwd())
try:
    exec(compile(code, "<code>", "exec"), vars(main))
except Exception as error:
    traceback.print_exception(type(error), error, error.__traceback__.tb_next)
    sys.exit(1)
