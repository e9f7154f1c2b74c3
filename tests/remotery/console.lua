-- A loop that is hot long before a line comes, and echoes lines until "quit".
local ffi, rmt = require("ffi"), require("binding")
local C, running = rmt.C, true
io.stdout:setvbuf("line")
rmt.settings.input_handler_context = ffi.cast("void *", 9)
rmt.settings.input_handler = function(text, context)
    rmt.equal(context, rmt.settings.input_handler_context)
    running = ffi.string(text) ~= "quit"
    rmt.leaf("command")
    print(ffi.string(text))
end
local instance = C.CreateGlobalInstance()

local compiled = 0
jit.attach(function(what) compiled = compiled + (what == "stop" and 1 or 0) end, "trace")

local function tail_close() return C._rmt_EndCPUSample() end
local level = ffi.new("Property", { name = "level", type = 2 })
local steps = {
    frames = function()
        C._rmt_MarkFrame()
        rmt.open("frame")
        for _ = 1, 100 do rmt.leaf("item") end
        rmt.close()
    end,
    samples = function() C._rmt_BeginCPUSample("tick", 0, nil) C._rmt_EndCPUSample() end,
    wrapped = function() rmt.open("tick") tail_close() end,
    properties = function() C._rmt_PropertySetValue(level) end,
}

local step, turns, sum = steps[arg[1]], 0, 0
while running do
    step()
    for i = 1, 2000 do sum = sum + i % 7 end
    turns = turns + 1
    if turns == 3000 then print(compiled > 0 and sum > 0 and "hot" or "cold") end
end
C.DestroyGlobalInstance(instance)
