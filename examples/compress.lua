-- Calls zlib through LuaJIT's FFI, so most of its time is in native code.
local ffi = require "ffi"
ffi.cdef "int compress2(char *out, unsigned long *size, const char *in, unsigned long, int level);"
local zlib = ffi.load "libz.so.1"

local function pack(text)
    local out, size = ffi.new("char[?]", 2 * #text), ffi.new("unsigned long[1]", 2 * #text)
    assert(zlib.compress2(out, size, text, #text, 9) == 0)
    return ffi.string(out, size[0])
end

local rows = {}
for i = 1, 50000 do rows[i] = i * 7919 % 10007 end
local text = table.concat(rows, ",")
for _ = 1, 20 do pack(text) end
