# Runs the request's SQL, and prints a JSON object for each statement. It follows prelude.py.
import math
import shutil
import sqlite3
import tempfile
import urllib.parse

MAX_ROWS, MAX_CHARACTERS = 10000, 2 << 20
write = request["write"]
unlocked = {}  # the files that are read without locks, each with its stamp


def stamp(path):
    status = os.stat(path)
    return status.st_mtime_ns, status.st_size, os.path.exists(path + "-wal")


def address(name):
    path = os.path.realpath(os.path.expanduser(name))
    if write and not path.startswith(os.getcwd() + "/"):
        sys.exit("%s is outside the workspace, where a change would be lost." % name)
    options = "mode=rwc" if write else "mode=ro"
    if not write:
        before = stamp(path)
        with open(path, "rb") as file:
            logged = file.read(20)[18:] == b"\2\2"
        # A reader of a WAL database needs its two side files, and cannot make them on this mount.
        if logged and not os.path.exists(path + "-wal"):
            unlocked[path] = before
            options += "&immutable=1"
        elif logged and not os.path.exists(path + "-shm"):
            unlocked[path] = before
            folder = tempfile.mkdtemp()
            shutil.copy(path + "-wal", folder)
            path = shutil.copy(path, folder)
    return "file:%s?%s" % (urllib.parse.quote(path), options)


def readfile(name):
    try:
        with open(os.path.expanduser(name), encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError as error:
        print("readfile: %s. A spilled result must be named in inputs." % error)
        raise


def attach_nothing(action, *_):
    """Keeps the SQL from opening a file again in another mode."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def connect():
    main = address(request["database"]) if request["database"] else ":memory:"
    db = sqlite3.connect(main, uri=True, isolation_level=None)
    db.text_factory = lambda raw: raw.decode(errors="replace")
    db.create_function("readfile", 1, readfile)
    for schema, name in (request["attach"] or {}).items():
        db.execute("ATTACH ? AS ?", (address(name), schema))
    if not write:
        db.set_authorizer(attach_nothing)
    return db


def statements(script):
    pending = ""
    for piece in script.split(";"):
        pending += piece + ";"
        if sqlite3.complete_statement(pending):
            if pending[:-1].strip():
                yield pending
            pending = ""
    if pending:
        yield pending[:-1]


def plain(value):
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    return str(value) if isinstance(value, float) and math.isinf(value) else value


def rows(cursor):
    names = []
    for column in cursor.description:
        name, n = column[0], 1
        while name in names:
            n += 1
            name = "%s:%d" % (column[0], n)
        names.append(name)
    lines, size, cut = [], 0, ""
    for row in cursor:
        line = json.dumps(dict(zip(names, map(plain, row))), ensure_ascii=False)
        size += len(line)
        if len(lines) == MAX_ROWS or size > MAX_CHARACTERS:
            cut = ', "truncated": "there are more rows; narrow the query, or page with LIMIT and OFFSET"'
            break
        lines.append(line)
    cursor.close()
    return '{"rows": [%s]%s}' % (",\n".join(lines), cut)


def advice(error, done):
    if write:
        return " Earlier statements took effect, unless they were in an open transaction." if done else ""
    if "readonly" in str(error):
        return " Set write to change a database."
    return " Name other databases in attach." if "authoriz" in str(error) else ""


def answer():
    done = 0
    try:
        db = connect()
    except (OSError, sqlite3.Error) as error:
        sys.exit("Cannot open the database: %s." % error)
    try:
        for statement in statements(request["code"]):
            before = db.total_changes
            cursor = db.execute(statement)
            if cursor.description:
                print(rows(cursor))
            elif write:
                print(json.dumps({"changed": db.total_changes - before}))
            done += 1
        if write and db.in_transaction:
            sys.exit("The transaction had no COMMIT, so it was rolled back.")
    except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
        sys.exit("Statement %d failed: %s.%s" % (done + 1, error, advice(error, done)))
    finally:
        db.close()
    if any(stamp(path) != before for path, before in unlocked.items()):
        sys.exit("The database changed while it was read, so these rows may be wrong. Ask again.")


answer()
