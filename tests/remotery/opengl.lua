-- OpenGL samples, in a context of the kind that is named. Prints the microseconds that they took.
local ffi, rmt = require("ffi"), require("binding")
local C, equal = rmt.C, rmt.equal
ffi.cdef([[
void *eglGetPlatformDisplay(int, void *, void *), *eglGetProcAddress(const char *);
void *eglCreateContext(void *, void *, void *, const int *);
int eglInitialize(void *, int *, int *), eglBindAPI(int);
int eglMakeCurrent(void *, void *, void *, void *);
]])
local egl = ffi.load("libEGL.so.1")
local function gl(name, parameters, result)
    local type = ("%s (*)(%s)"):format(result or "void", parameters)
    return ffi.cast(type, egl.eglGetProcAddress("gl" .. name))
end
local function bound(kind, target)
    local name = ffi.new("int[1]")
    gl("Gen" .. kind .. "s", "int, int *")(1, name)
    gl("Bind" .. kind, "int, int")(target, name[0])
    return name[0]
end

local MAJOR, MINOR, PROFILE, NONE = 0x3098, 0x30fb, 0x30fd, 0x3038
local SURFACELESS, DESKTOP, ES = 0x31dd, 0x30a2, 0x30a0
local FRAMEBUFFER, RENDERBUFFER, RGBA8, COLOUR = 0x8d40, 0x8d41, 0x8058, 0x8ce0
local QUERY_BUFFER, QUERY_BUFFER_BINDING, INVALID_ENUM = 0x9192, 0x9193, 0x500
local attributes = { core = { MAJOR, 4, MINOR, 4, PROFILE, 1, NONE }, es = { MAJOR, 3, NONE } }

local trees, instance = rmt.gather(), C.CreateGlobalInstance()
C._rmt_BindOpenGL()
assert(rmt.last_error():find("no context"))

local display = egl.eglGetPlatformDisplay(SURFACELESS, nil, nil)
assert(egl.eglInitialize(display, nil, nil) == 1)
assert(egl.eglBindAPI(arg[1] == "es" and ES or DESKTOP) == 1)
local wishes = ffi.new("int[8]", attributes[arg[1]] or { NONE })
local context = egl.eglCreateContext(display, nil, nil, wishes)
assert(context ~= nil and egl.eglMakeCurrent(display, nil, nil, context) == 1)
bound("Framebuffer", FRAMEBUFFER)
local picture = bound("Renderbuffer", RENDERBUFFER)
gl("FramebufferRenderbuffer", "int, int, int, int")(FRAMEBUFFER, COLOUR, RENDERBUFFER, picture)
gl("RenderbufferStorage", "int, int, int, int")(RENDERBUFFER, RGBA8, 1024, 1024)
local buffer = arg[1] == "core" and bound("Buffer", QUERY_BUFFER)
local get_error = gl("GetError", "void", "int")
local clear, finish = gl("Clear", "int"), gl("Finish", "void")
equal(get_error(), 0)

local function draw(name, times)
    C._rmt_BeginOpenGLSample(name, nil)
    for _ = 1, times do
        clear(0x4000)
        finish()
    end
    C._rmt_EndOpenGLSample()
end

C._rmt_BindOpenGL()
local began = rmt.microseconds()
for frame = 1, 5 do
    if frame == 3 then gl("Enable", "int")(0) end
    rmt.open("frame")
    C._rmt_BeginOpenGLSample("scene", nil)
    draw("sky", 1)
    draw("ground", 20)
    C._rmt_EndOpenGLSample()
    rmt.close()
    C._rmt_MarkFrame()
    equal(get_error(), frame == 3 and INVALID_ENUM or 0)
end
assert(#trees >= 9, "times come while the program runs")
C._rmt_UnbindOpenGL()
local took = rmt.microseconds() - began
equal(get_error(), 0)
if buffer then
    local binding = ffi.new("int[1]")
    gl("GetIntegerv", "int, int *")(QUERY_BUFFER_BINDING, binding)
    equal(binding[0], buffer)
end
for query = 1, 40 do equal(gl("IsQuery", "int", "bool")(query), false) end

local frames, scenes, total = {}, {}, 0
for _, root in ipairs(trees) do table.insert(root.type == 4 and scenes or frames, root) end
for i, scene in ipairs(scenes) do
    local ground, frame = scene[2], frames[i]
    assert(frame.start <= scene.start and scene.start <= ground.start and ground.time > 0)
    assert(ground.start <= frame.start + frame.time + 1000)
    total = total + scene.time
end
equal(rmt.texts(scenes), ("scene(sky ground)"):rep(5, ", "))
C.DestroyGlobalInstance(instance)
print(total, took)
