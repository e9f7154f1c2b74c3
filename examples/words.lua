-- Counts the distinct words of a text, slowly. docs/guides/slow-script.md finds out why.
local function make_text(count)
    local words = {}
    for i = 1, count do words[i] = "w" .. i * 7919 % 5003 end
    return table.concat(words, " ")
end

local function split(text)
    local words = {}
    for word in text:gmatch("%w+") do
        table.insert(words, 1, word)
    end
    return words
end

local function distinct(words)
    local seen = {}
    for _, word in ipairs(words) do
        local known = false
        for i = 1, #seen do
            if seen[i] == word then known = true break end
        end
        if not known then seen[#seen + 1] = word end
    end
    return #seen
end

local words = split(make_text(tonumber(arg[1]) or 12000))
print(distinct(words))
