-- A game loop with no window, to show zones, counters and frames. Each enemy is a coroutine, and
-- every second a whole wave of them plans its route in one frame.
--
--   luaprof run --live -- lua5.4 examples/game.lua [FRAMES]
--
-- In the live page's console, "spawn 50" brings on more enemies.
local luaprof = require("luaprof")

local FRAMES = tonumber(arg[1]) or 300
local FRAME_SECONDS = 1 / 60
local enemies = {}

local function plan_route(enemy)
    local _ <close> = luaprof.zone("plan route")
    local best = math.huge
    for step = 1, 20000 do
        best = math.min(best, math.abs(math.sin(step * enemy.x) - enemy.y))
    end
    enemy.speed = 0.01 + best
end

local function think(enemy)
    luaprof.name("enemy")
    plan_route(enemy)
    local _ <close> = luaprof.zone("patrol") -- it stays open across the yields
    for _ = 1, math.random(60, 180) do
        enemy.heading = enemy.heading + math.random() - 0.5
        coroutine.yield()
    end
    luaprof.count("defeated")
end

local function spawn(count)
    for _ = 1, count do
        local enemy = { x = math.random(), y = math.random(), heading = 0, speed = 0 }
        enemies[enemy] = coroutine.create(think)
    end
    luaprof.log(("%d enemies arrive"):format(count))
end

local function update()
    local _ <close> = luaprof.zone("update")
    luaprof.begin_zone("ai")
    for enemy, mind in pairs(enemies) do
        assert(coroutine.resume(mind, enemy))
        if coroutine.status(mind) == "dead" then enemies[enemy] = nil end
    end
    luaprof.end_zone()

    luaprof.begin_zone("physics")
    for enemy in pairs(enemies) do
        enemy.x = (enemy.x + enemy.speed * math.cos(enemy.heading)) % 1
        enemy.y = (enemy.y + enemy.speed * math.sin(enemy.heading)) % 1
        for other in pairs(enemies) do
            if math.abs(enemy.x - other.x) + math.abs(enemy.y - other.y) < 0.01 then
                enemy.heading = -enemy.heading
            end
        end
    end
    luaprof.end_zone()
end

local function draw()
    local _ <close> = luaprof.zone("draw")
    local sprites = {}
    for enemy in pairs(enemies) do sprites[#sprites + 1] = ("%f,%f"):format(enemy.x, enemy.y) end
    table.sort(sprites)
    luaprof.gauge("enemies", #sprites)
end

luaprof.frame()
for frame = 1, FRAMES do
    local start = os.clock()
    local more = tonumber((luaprof.input() or ""):match("^spawn (%d+)"))
    if more or frame % 60 == 1 then spawn(more or 25) end
    update()
    draw()
    luaprof.begin_zone("wait for the display") -- plain Lua cannot sleep
    repeat until os.clock() - start >= FRAME_SECONDS
    luaprof.end_zone()
    luaprof.frame()
end
