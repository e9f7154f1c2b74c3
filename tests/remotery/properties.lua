-- Properties of every type, in groups, over three frames and two instances.
local ffi, rmt = require("ffi"), require("binding")
local C, equal = rmt.C, rmt.equal
local FIELDS = { "Bool", "S32", "U32", "F32", "S64", "U64", "F64" }
local VALUES = { 1, -5, 4e9, 0.5, -2 ^ 40, 2 ^ 63, 0.1 }

local function property(name, type, parent, flags)
    return ffi.new("Property",
        { name = name, description = "about", type = type, parent = parent, flags = flags })
end

local function text_of(group)
    local iterator, texts = ffi.new("Iterator"), {}
    C._rmt_PropertyIterateChildren(iterator, group)
    while C._rmt_PropertyIterateNext(iterator) ~= 0 do
        local at = iterator.at
        local name = ffi.string(C._rmt_PropertyGetName(at))
        local field = FIELDS[C._rmt_PropertyGetType(at)]
        equal(C._rmt_PropertyGetNameHash(at), C._rmt_HashString32(name, #name, 0))
        equal(ffi.string(C._rmt_PropertyGetDescription(at)), "about")
        local value = field and tonumber(C._rmt_PropertyGetValue(at)[field])
        texts[#texts + 1] = value and ("%s=%g"):format(name, value)
            or ("%s(%s)"):format(name, text_of(at))
    end
    return table.concat(texts, " ")
end

local seen
rmt.settings.snapshot_context = ffi.cast("void *", 5)
rmt.settings.snapshot_callback = function(context, root)
    equal(context, rmt.settings.snapshot_context)
    equal(ffi.string(root.name), "Root Property")
    seen = text_of(root)
end
local function snapshot()
    seen = nil
    equal(C._rmt_PropertySnapshotAll(), 0)
    return seen
end

local instance = C.CreateGlobalInstance()
for _ = 1, 1000 do equal(snapshot(), nil) end

local game = property("game", 0)
local types, all = property("types", 0, game), {}
for type, field in ipairs(FIELDS) do
    all[type] = property(field, type, types)
    all[type].value[field] = VALUES[type]
    C._rmt_PropertySetValue(all[type])
end
local TYPES =
    "game(types(Bool=1 S32=-5 U32=4e+09 F32=0.5 S64=-1.09951e+12 U64=9.22337e+18 F64=0.1))"
for _ = 1, 1000 do equal(snapshot(), TYPES) end

local draws = property("draws", 3, nil, 1)
draws.defaultValue.U32, draws.value.U32 = 10, 10
for frame = 1, 3 do
    for _ = 1, frame do
        draws.value.U32 = draws.value.U32 + 2
        C._rmt_PropertyAddValue(draws, ffi.new("Value", { U32 = 2 }))
    end
    equal(snapshot(), TYPES .. " draws=" .. 10 + 2 * frame)
    C._rmt_PropertyFrameResetAll()
    equal(draws.value.U32, 10)
end
equal(draws.lastFrameValue.U32, 16)
equal(draws.prevValue.U32, 14)
equal(draws.prevValueFrame, 2)
equal(all[2].value.S32, -5)

local circle = property("circle", 0)
circle.parent = circle
C._rmt_PropertySetValue(circle)
assert(rmt.last_error():find("circle"))

C.DestroyGlobalInstance(instance)
instance = C.CreateGlobalInstance()
C._rmt_PropertySetValue(all[2])
C._rmt_PropertySetValue(all[1])
equal(snapshot(), "game(types(S32=-5 Bool=1))")
ffi.copy(all[2], property("anew", 2, types), ffi.sizeof("Property"))
C._rmt_PropertySetValue(all[2])
equal(snapshot(), "game(types(anew=0 Bool=1))")
C.DestroyGlobalInstance(instance)
