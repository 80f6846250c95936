-- Decides a batch of requests, one after another, each all or nothing.
--
-- KEYS has each counter once. ARGV[1] is a header, terms and charges, as
-- encode.go packs them. The reply is the time, the instant decided at, and each
-- charge's state before its request, from which Go works out what to tell the
-- caller. So only what changes a state is here. It follows package meter, which
-- explains the arithmetic, and a differential test keeps the two equal.
--
-- Numbers are doubles, exact below 2^53. They travel packed, never as text.

local FIXED, ANCHORED, SLIDING, BUCKET, CONCURRENT = 0, 1, 2, 3, 4 -- and 5 is a calendar
local ENFORCE, SHADOW, ADJUST, CLEAR, OWE, RENEW = 0, 1, 2, 3, 4, 5
local FOREVER, MAX_COUNT, LONGEST_HOLD = 7 * 2^50, 2^51, 60e6
local STATE, EMPTY = '<ddd', '\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0'

local call, encode, decode, unpack = redis.call, struct.pack, struct.unpack, unpack
local keys, input = KEYS, ARGV[1]

local clock, latest, from, till, linger, lease, term_count, need_functions, offset = decode('<dddddddB', input)
if clock == 0 then
  local time = call('TIME')
  clock = time[1] * 1e6 + time[2]
end
local now = clock
if latest > now and latest - now < LONGEST_HOLD then now = latest end

local times = encode('<dd', clock, now)
if now < from or now >= till then return times end -- the calendar windows sent are not today's

-- Redis makes these functions anew for every call, and plain windows need none.
local slide, open_bucket, drain, refill, hold_slot, count_slots
if need_functions == 1 then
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

  function hold_slot(key, ticket, condition)
    call('ZADD', key, condition, format('%d', clock / 1000 + lease), format('%d', ticket))
    call('PEXPIRE', key, format('%d', lease))
  end

  -- Does all that a concurrent charge asks but take a slot, and returns how many are held.
  function count_slots(key, mode, amount, ticket)
    if mode == CLEAR then
      call('DEL', key)
    elseif mode == RENEW then
      hold_slot(key, ticket, 'XX') -- a slot that was released stays so
    elseif amount < 0 then
      call('ZREM', key, format('%d', ticket))
    end
    local time = format('%d', clock / 1000)
    -- Redis lets a script that has written go past maxmemory, so write only if there is need.
    if call('ZCOUNT', key, '-inf', time) > 0 then call('ZREMRANGEBYSCORE', key, '-inf', time) end
    return call('ZCARD', key)
  end
end

local terms = {}
for t = 1, term_count do
  local kind, mode, count_refused, last, window, quota, size, amount, ticket, after = decode('<BBBBddddd', input, offset)
  terms[t], offset = { kind, mode, count_refused, last, window, quota, size, amount, ticket }, after
end

local stored = call('MGET', unpack(keys))
local values, moved = { unpack(stored) }, {} -- each key's value so far, and whether its end has changed
local before = { times } -- the reply: charge i's state is at i + 1
local slots -- the tickets that this request will hold slots with, by key

-- A request is charged as if it were admitted. If it proves not to be, its
-- charges are gone through again, from the same states.
local i, first, charges, short, refused = 1, 1, (#input + 1 - offset) / 4, false, false
while i <= charges do
  local k, t = decode('<HH', input, offset + (i - 1) * 4)
  local kind, mode, count_refused, last, window, quota, size, amount, ticket = unpack(terms[t])
  local value = refused and before[i + 1] or values[k]
  if not value or #value ~= 24 then value = EMPTY end
  local ends, count, aux = decode(STATE, value)
  local old_ends, used = ends, count

  if kind == CONCURRENT then
    used = count_slots(keys[k], mode, amount, ticket)
    value = used > 0 and encode(STATE, FOREVER, used, 0) or EMPTY
  elseif mode == CLEAR then
    ends = 0
  elseif mode == OWE then -- it belongs to the state as it was
  elseif kind == SLIDING then
    ends, count, aux, used = slide(window, ends, count, aux)
  elseif kind == BUCKET then
    ends, count, aux, used = open_bucket(window, quota, ends, count, aux)
  elseif now >= ends then
    ends = kind == FIXED and now - now % window + window or kind == ANCHORED and now + window or window -- a calendar's is its end
    count, used = 0, 0
  end
  before[i + 1] = value

  local adds = false
  if mode <= SHADOW then
    local fits = used + amount <= size
    if not fits and mode == ENFORCE then short = true end
    adds = fits and not refused or count_refused == 1
  elseif mode == CLEAR or kind == CONCURRENT then -- that is done
  elseif mode == ADJUST and amount >= 0 then
    adds = amount > 0
  elseif kind == BUCKET then
    if mode == OWE then adds = ends > 0 else ends, count = refill(window, -amount, ticket, ends, count, aux) end
  elseif ticket == ends then -- a refund or a debt goes to the window that gave its ticket
    count = math.min(math.max(count + amount, 0), MAX_COUNT)
  elseif kind == SLIDING and ticket == ends - window then
    aux = math.min(math.max(aux + amount, 0), MAX_COUNT)
  end

  if kind == CONCURRENT then
    slots = slots or {}
    slots[keys[k]] = adds and ticket or nil
  else
    if adds and kind ~= BUCKET then
      count = count + amount
      if count > MAX_COUNT then count = MAX_COUNT end
    elseif adds and size > 0 then
      ends, count = drain(window, amount, ends, count, aux)
    end
    values[k] = now < ends and (count ~= 0 or aux ~= 0) and encode(STATE, ends, count, aux) or EMPTY
    if ends ~= old_ends then moved[k] = true end
  end

  i = i + 1
  if last == 1 then
    if short and not refused then
      i, refused = first, true
    else
      if slots then
        for key, held_by in pairs(slots) do hold_slot(key, held_by, 'NX') end
        slots = nil
      end
      first, short, refused = i, false, false
    end
  end
end

for k = 1, #keys do
  local value = values[k]
  if value == EMPTY then
    if stored[k] then call('DEL', keys[k]) end
  elseif value == stored[k] then -- nothing to write
  elseif moved[k] then
    call('SET', keys[k], value, 'PX', string.format('%d', (decode('<d', value) - clock) / 1000 + linger))
  else
    call('SETRANGE', keys[k], '0', value) -- keeps the expiry, and costs less than SET
  end
end
return table.concat(before)
