-- The test programs run on every Lua, and so may use the globals of any.
std = "max"
max_line_length = 100

files["examples"] = { std = "lua54" }
files["api/types"] = { unused = false, unused_args = false } -- declarations
files["tests/hosts/tarantool"] = { read_globals = { box = { other_fields = true } } }

-- These fill tables only to take up memory.
files["tests"] = { ignore = { "241" } }
files["bench"] = { ignore = { "241" } }
