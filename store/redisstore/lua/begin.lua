-- The script is begin.lua, compare.lua, add.lua, restore.lua and decide.lua, in that order.
-- It decides a batch of requests, one after another, each all or nothing.
--
-- KEYS has each counter once, then perhaps each one's mark, then perhaps a key to
-- tell the time by. encode.go packs ARGV, and call.go reads the reply. Go works
-- out what to tell the caller, so only what changes a state is here. It follows
-- package meter, which explains the arithmetic, and a differential test keeps
-- the two equal.
--
-- A call for several slots of a cluster declares no keys, and has them from ARGV[4] on: see cluster.go.
--
-- Numbers are doubles, exact below 2^53. They travel packed, never as text.

local FIXED, ANCHORED, SLIDING, BUCKET, CONCURRENT, CALENDAR, OWN_MONTH = 0, 1, 2, 3, 4, 5, 6
local ENFORCE, SHADOW, ADJUST, CLEAR, RENEW = 0, 1, 2, 3, 4
local FOREVER, MAX_COUNT, LONGEST_HOLD, LONGEST_MONTH = 7 * 2^50, 2^51, 60e6, 32 * 86400e6
local STATE, EMPTY = '<ddd', '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'

local call, encode, decode, unpack, concat = redis.call, struct.pack, struct.unpack, unpack, table.concat
local keys, input = KEYS[1] and KEYS or { unpack(ARGV, 4) }, ARGV[1]

local clock, latest, from, till, linger, lease, counters, term_count, need_functions, with_marks, only_adds, offset =
  decode('<ddddddddBBB', input)
if clock == 0 then
  local time = call('TIME')
  clock = time[1] * 1e6 + time[2]
elseif clock < 0 then -- TIME is forbidden, but an expiry tells the time too
  call('SET', keys[#keys], '', 'PXAT', '9000000000000')
  clock = (9e12 - call('PTTL', keys[#keys])) * 1000
  call('DEL', keys[#keys])
end
local now = clock
if latest > now and latest - now < LONGEST_HOLD then now = latest end

local times = encode('<dd', clock, now)
if now < from or now >= till then return times end -- the calendar windows sent are not today's

local terms, SIZE, AMOUNT, NEW_ENDS = {}, 7, 8, 10 -- and the places of three fields in each
for t = 1, term_count do
  local kind, mode, count_refused, last, window, quota, size, amount, ticket, after = decode('<BBBBddddd', input, offset)
  local new_ends = FOREVER -- of a state that begins now
  if kind == FIXED or kind == SLIDING then
    new_ends = now - now % window + (kind == FIXED and window or 2 * window)
  elseif kind == ANCHORED or kind >= CALENDAR then
    new_ends = kind == ANCHORED and now + window or window -- a calendar's window is its end
  end
  terms[t], offset = { kind, mode, count_refused, last, window, quota, size, amount, ticket, new_ends }, after
end

-- Redis makes these functions anew for every call, and plain windows need none.
local slide, open_bucket, drain, refill, hold_slot, count_slots
if need_functions == 1 or with_marks == 1 then
  local min, max, floor, format = math.min, math.max, math.floor, string.format

  -- Divides a*b + c by d, for d and |c| up to 2^50. The quotient stops at FOREVER.
  local function mul_div(a, b, c, d)
    local q, r = 0, a * b
    if r >= 2^52 then -- long multiplication by b's base-4 digits, reducing at each
      local part = a % d
      local whole, place = (a - part) / d, 1
      while place * 4 <= b do place = place * 4 end
      r = 0
      while place >= 1 do
        local digit = floor(b / place)
        local sum = r * 4 + part * digit
        r = sum % d
        q = q * 4 + whole * digit + (sum - r) / d
        b, place = b - digit * place, place / 4
      end
      if q >= 2^64 then return FOREVER, 0 end
    end
    local rest = (r + c) % d
    q = q + (r + c - rest) / d
    return q < FOREVER and q or FOREVER, rest
  end

  -- These two bring a state up to now, and also return how much of it is in use.
  function slide(window, ends, count, aux)
    if now >= ends then return now - now % window + 2 * window, 0, 0, 0 end
    if now >= ends - window then ends, count, aux = ends + window, 0, count end
    return ends, count, aux, count + mul_div(aux, min(ends - window - now, window), window - 1, window)
  end

  function open_bucket(window, quota, ends, count, aux)
    if now >= ends then ends, count, aux = now, 0, max(quota, 1) end
    if quota ~= 0 and aux ~= quota then
      local wait, rest = mul_div(ends - now, aux, quota - 1 - count, quota)
      ends, count, aux = min(now + wait, FOREVER), quota - 1 - rest, quota
    end
    return ends, count, aux, (mul_div(ends - now, aux, window - 1 - count, window))
  end

  function drain(window, cost, ends, count, aux)
    local delay, rest = mul_div(cost, window, aux - 1 - count, aux)
    return min(ends + delay, FOREVER), aux - 1 - rest
  end

  function refill(window, cost, ticket, ends, count, aux)
    local owed = max(ticket - now, 0)
    local gain, rest = mul_div(cost, window, count, aux)
    if gain > owed then return ends - owed, count end
    if owed > 0 then return ends - gain, rest end
    return ends, count
  end

  function hold_slot(key, ticket)
    call('ZADD', key, format('%d', clock / 1000 + lease), format('%d', ticket))
    call('PEXPIRE', key, format('%d', lease))
  end

  -- Does all that a concurrent charge asks but take a slot, and returns how many are held.
  function count_slots(key, mode, amount, ticket)
    if mode == CLEAR then
      call('DEL', key)
    elseif mode == RENEW then
      hold_slot(key, ticket)
    elseif amount < 0 then
      call('ZREM', key, format('%d', ticket))
    end
    local time = format('%d', clock / 1000)
    -- Redis lets a script that has written go past maxmemory, so write only if there is need.
    if call('ZCOUNT', key, '-inf', time) > 0 then call('ZREMRANGEBYSCORE', key, '-inf', time) end
    return call('ZCARD', key)
  end
end

local stored
if keys == KEYS then
  stored = call('MGET', unpack(keys, 1, counters * (1 + with_marks)))
else -- Redis refuses to read a key that is not this primary's, or is missing from a slot that is leaving
  local NOT_HERE, try = '!', redis.pcall
  stored = {}
  for k = 1, #keys do
    local read = try('MGET', keys[k])
    if read.err then return times .. NOT_HERE end
    stored[k] = read[1]
  end
end
local values = { unpack(stored, 1, counters) } -- each counter's value so far
local moved = {} -- whether its end has changed
for k = 1, counters do
  local value = values[k]
  if not value or #value ~= 24 then values[k] = EMPTY end
end
