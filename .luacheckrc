-- The test programs run on every Lua, and so may use the globals of any.
std = "max"
max_line_length = 100

files["examples"] = { std = "lua54" }
files["api/types"] = { unused = false, unused_args = false } -- declarations
