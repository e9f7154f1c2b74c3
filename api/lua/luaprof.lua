-- Completes the module of luaprof.c, which gives its table, the one object that ends scoped zones,
-- and the address of the link to luaprof.
local luaprof, scope, link = ...

---@return table|false ffi LuaJIT's FFI, if the compiler is on
local function compiled_ffi()
    local package = _G and rawget and rawget(_G, "package") -- strict globals would raise an error
    local loaded = package and package.loaded
    if not (link and loaded and loaded.jit and loaded.jit.status()) then return false end
    local found, ffi = pcall(require, "ffi")
    return found and ffi
end

-- A call to C ends a compiled trace, so LuaJIT makes none until luaprof is there.
local ffi = compiled_ffi()
if ffi then
    local halves = ffi.cast("volatile int32_t *", link)

    ---@param call function
    ---@return function
    local function guarded(call)
        return function(first, second)
            if halves[0] ~= 0 or halves[1] ~= 0 then return call(first, second) end
        end
    end

    for key, call in pairs(luaprof) do luaprof[key] = guarded(call) end
    scope.close = guarded(scope.close)
    local input, is_recording = luaprof.input, luaprof.is_recording
    function luaprof.input() return (input()) end
    function luaprof.is_recording() return is_recording() or false end
end

local begin_scope = luaprof.zone

---@param name string
---@return table scope
function luaprof.zone(name)
    begin_scope(name)
    return scope
end

return luaprof
