-- A web shop with no network: each request is a coroutine, and four run at a time.
-- It has a stall, a memory leak and a slow request. docs/tutorial.md finds and fixes them.

local sessions = {}

local function fetch_rate()
    local bank = assert(io.popen("sleep 0.05; echo 1.08")) -- as slow as a real one
    local rate = tonumber(bank:read("*l"))
    bank:close()
    return rate
end

local todays_rate = fetch_rate()

local function refund(request)
    local rate = fetch_rate()
    return ("%.2f"):format(request.id * rate)
end

local function browse(request)
    local page = {}
    for row = 1, 30 do page[row] = ("<li>%.2f</li>"):format(row * request.id * todays_rate) end
    coroutine.yield()
    return table.concat(page), sessions[request.id].token
end

local function search(request)
    local matches = {}
    for item = 1, request.matches do
        table.insert(matches, 1, item)
        if item % 100 == 0 then coroutine.yield() end -- so that it holds up nobody
    end
    return #matches
end

local routes = { browse = browse, refund = refund, search = search }

local function handle(request)
    sessions[request.id] = { token = ("%08x"):format(request.id):rep(64), is_open = true }
    routes[request.path](request)
    sessions[request.id].is_open = false
end

-- The customers

local function request_number(id)
    if id % 2500 == 1000 then return { id = id, path = "refund" } end
    if id % 100 ~= 1 then return { id = id, path = "browse" } end
    return { id = id, path = "search", matches = id % 3000 == 2001 and 5000 or 200 }
end

local function serve(count)
    local running, started = {}, 0
    while started < count or #running > 0 do
        local task, request = running[1], nil
        if started < count and #running < 4 then
            started = started + 1
            task, request = coroutine.create(handle), request_number(started)
        else
            table.remove(running, 1)
        end
        assert(coroutine.resume(task, request))
        if coroutine.status(task) == "suspended" then running[#running + 1] = task end
    end
    print(("served %d requests"):format(count))
end

serve(15000)
