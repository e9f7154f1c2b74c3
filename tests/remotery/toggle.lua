-- Sets and clears a handler while the threads of the library at arg[1] make samples. Prints how
-- often it ran on another thread.
local ffi, rmt = require("ffi"), require("binding")
ffi.cdef([[
    void run_threads(void);
    long pthread_self(void);
    int pthread_create(long *, void *, void *, void *);
    int pthread_tryjoin_np(long, void *);
]])
local threads, runner, own, strays = ffi.load(arg[1]), ffi.new("long[1]"), ffi.C.pthread_self(), 0
rmt.settings.sampletree_handler = function()
    if ffi.C.pthread_self() ~= own then strays = strays + 1 end
end
local handler = ffi.cast("void *", rmt.settings.sampletree_handler)
rmt.C.CreateGlobalInstance()
while os.clock() < 4 do
    assert(threads.pthread_create(runner, nil, threads.run_threads, nil) == 0)
    repeat
        rmt.C._rmt_Settings().sampletree_handler = nil
        rmt.C._rmt_Settings().sampletree_handler = handler
    until threads.pthread_tryjoin_np(runner[0], nil) == 0
end
print(strays)
