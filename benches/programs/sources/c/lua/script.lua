-- Calls, allocation, floats, tables and strings.

local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end
print(fibonacci(29))

local function tree(depth) return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) } end
local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end
for _ = 1, 4 do print(size(tree(13))) end

local inside = 0
for row = 0, 99 do
  for column = 0, 99 do
    local x, y, steps = 0.0, 0.0, 0
    while steps < 100 and x * x + y * y < 4 do
      x, y, steps = x * x - y * y + column / 40 - 2, 2 * x * y + row / 50 - 1, steps + 1
    end
    inside = inside + steps // 100
  end
end
print(inside)

local words, counts, state = {}, {}, 1
for index = 1, 20000 do
  state = state * 48271 % 2147483647
  words[index] = string.format("%x", state % 5003)
end
table.sort(words, function(a, b) return a > b end)
for word in table.concat(words, " "):gmatch("%a%w*") do counts[word] = (counts[word] or 0) + 1 end
print(words[777], counts.a1)
