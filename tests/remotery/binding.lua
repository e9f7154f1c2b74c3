-- Remotery's interface for LuaJIT, and a few conveniences. REMOTERY is the library's path.
local ffi = require("ffi")

ffi.cdef([[
typedef union { uint32_t Bool; int32_t S32; uint32_t U32; float F32;
                int64_t S64; uint64_t U64; double F64; } Value;
typedef struct Property {
    uint32_t initialised; int type, flags;
    Value value, lastFrameValue, prevValue; uint32_t prevValueFrame;
    const char *name, *description; Value defaultValue;
    struct Property *parent, *firstChild, *lastChild, *nextSibling;
    uint32_t nameHash, uniqueID;
} Property;
typedef struct {
    uint16_t port; uint32_t reuse, localhost, sampler, sleep, queue, messages;
    void *(*malloc)(void *, uint32_t); void *(*realloc)(void *, void *, uint32_t);
    void (*free)(void *, void *); void *mm_context;
    void (*input_handler)(const char *, void *);
    void (*sampletree_handler)(void *, void *); void *sampletree_context;
    void (*snapshot_callback)(void *, Property *); void *snapshot_context;
    void *input_handler_context; const char *logPath;
} Settings;
typedef struct { void *at, *initial; } Iterator;

Settings *_rmt_Settings(void);
void *CreateGlobalInstance(void), *GetGlobalInstance(void), *_rmt_GetGlobalInstance(void);
void DestroyGlobalInstance(void *), SetGlobalInstance(void *);
int _rmt_CreateGlobalInstance(void **);
void _rmt_DestroyGlobalInstance(void *), _rmt_SetGlobalInstance(void *);
const char *rmt_GetLastErrorMessage(void);
uint32_t _rmt_HashString32(const char *, int, uint32_t);
void _rmt_SetCurrentThreadName(const char *), _rmt_LogText(const char *);
void _rmt_BeginCPUSample(const char *, uint32_t, uint32_t *), _rmt_EndCPUSample(void);
int _rmt_MarkFrame(void);
void _rmt_BindOpenGL(void), _rmt_UnbindOpenGL(void);
void _rmt_BeginOpenGLSample(const char *, uint32_t *), _rmt_EndOpenGLSample(void);
const char *_rmt_SampleTreeGetThreadName(void *), *_rmt_SampleGetName(void *);
void *_rmt_SampleTreeGetRootSample(void *);
void _rmt_IterateChildren(Iterator *, void *), _rmt_PropertyIterateChildren(Iterator *, void *);
uint32_t _rmt_IterateNext(Iterator *), _rmt_PropertyIterateNext(Iterator *);
uint32_t _rmt_SampleGetNameHash(void *), _rmt_SampleGetCallCount(void *);
uint64_t _rmt_SampleGetStart(void *), _rmt_SampleGetTime(void *), _rmt_SampleGetSelfTime(void *);
void _rmt_SampleGetColour(void *, uint8_t *, uint8_t *, uint8_t *);
int _rmt_SampleGetType(void *), _rmt_PropertyGetType(void *), _rmt_PropertySnapshotAll(void);
void _rmt_PropertySetValue(Property *), _rmt_PropertyAddValue(Property *, Value);
void _rmt_PropertyFrameResetAll(void);
uint32_t _rmt_PropertyGetNameHash(void *);
const char *_rmt_PropertyGetName(void *), *_rmt_PropertyGetDescription(void *);
Value _rmt_PropertyGetValue(void *);

int clock_gettime(int, int64_t *);
]])

local C = ffi.load(os.getenv("REMOTERY"))
local rmt = { C = C, settings = C._rmt_Settings() }
rmt.AGGREGATE, rmt.RECURSIVE, rmt.ROOT, rmt.SEND_ON_CLOSE = 1, 2, 4, 8

function rmt.open(name, flags)
    C._rmt_BeginCPUSample(name, flags or 0, nil)
end

function rmt.close()
    C._rmt_EndCPUSample()
end

function rmt.leaf(name, flags)
    rmt.open(name, flags)
    rmt.close()
end

function rmt.last_error()
    return ffi.string(C.rmt_GetLastErrorMessage())
end

function rmt.microseconds()
    local time = ffi.new("int64_t[2]")
    ffi.C.clock_gettime(1, time)
    return tonumber(time[0]) * 1e6 + tonumber(time[1]) / 1e3
end

function rmt.equal(found, expected)
    if found ~= expected then
        error(("found %s, expected %s"):format(tostring(found), tostring(expected)), 2)
    end
end

-- `text` shows the whole of it, as in "a(b*2 c)".
local function read_sample(sample)
    local node = {
        name = ffi.string(C._rmt_SampleGetName(sample)),
        hash = C._rmt_SampleGetNameHash(sample),
        calls = C._rmt_SampleGetCallCount(sample),
        type = C._rmt_SampleGetType(sample),
        start = tonumber(C._rmt_SampleGetStart(sample)),
        time = tonumber(C._rmt_SampleGetTime(sample)),
        self = tonumber(C._rmt_SampleGetSelfTime(sample)),
    }
    local colour, iterator, texts = ffi.new("uint8_t[3]"), ffi.new("Iterator"), {}
    C._rmt_SampleGetColour(sample, colour, colour + 1, colour + 2)
    node.colour = ("%d %d %d"):format(colour[0], colour[1], colour[2])
    C._rmt_IterateChildren(iterator, sample)
    while C._rmt_IterateNext(iterator) ~= 0 do
        node[#node + 1] = read_sample(iterator.at)
        texts[#node] = node[#node].text
    end
    node.text = node.name
        .. (node.calls > 1 and "*" .. node.calls or "")
        .. (#node > 0 and "(" .. table.concat(texts, " ") .. ")" or "")
    return node
end

-- Returns a list that gets each tree's root.
function rmt.gather()
    local roots = {}
    rmt.settings.sampletree_handler = function(context, tree)
        local root = read_sample(C._rmt_SampleTreeGetRootSample(tree))
        root.thread, root.context = ffi.string(C._rmt_SampleTreeGetThreadName(tree)), context
        roots[#roots + 1] = root
    end
    return roots
end

-- Empties such a list.
function rmt.texts(roots)
    local texts = {}
    for i = 1, #roots do
        texts[i], roots[i] = roots[i].text, nil
    end
    return table.concat(texts, ", ")
end

return rmt
