-- Functions whose text is easy to misread, in the language that every Lua has. Each yields once.
local yield = coroutine.yield
local M = {inner = {}}

local function folded() yield(60 * 60 * 1e3, -(2 ^ 10), 7 % (nil or 4), 0xff, .5e-2) end

local function escaped() yield("\65\066c", 'it\'s', "two\
lines", "\"end\"") end

local function long_texts() --[==[ function hidden() ]] end ]==]
    yield([[
function quoted() end]], [=[]]]=]) -- end
end

local function
    broken_up(first,
              second, ...)
    local value = M
        .inner
        .missing
        or
        M["inner"
        ]
    yield(first, second, value, {
        M.inner
        ,
        M.other
    }, ...)
end

function M.inner.dotted() for _ = 10, 10 do yield() end end

function M:method(count) repeat yield(self, count) until true end

M.assigned =
    function() if M then yield() elseif yield then return else do return end end end

local handlers = {
    size = 1, field = function() yield("field") end;
    ["on data"] = function() yield("data") end,
}

local function outer() local function nested() yield(M) end nested() end

for _, body in ipairs {folded, escaped, long_texts, broken_up, M.inner.dotted, M.method,
                       M.assigned, handlers.field, handlers["on data"], outer} do
    coroutine.wrap(body)()
end
