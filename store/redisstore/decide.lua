-- Decides a batch of requests, one after another, each all or nothing.
--
-- KEYS has a counter for each charge. ARGV[1] is a header and then the charges,
-- as call.go packs them. The reply is the time, the instant decided at, and each
-- counter's state before its request, from which Go works out what to tell the
-- caller. So only what changes a state is here. It follows package meter, which
-- explains the arithmetic, and a differential test keeps the two equal.
--
-- Numbers are doubles, exact below 2^53. They travel packed, never as text.

local FIXED, ANCHORED, SLIDING, BUCKET, CONCURRENT, CALENDAR = 0, 1, 2, 3, 4, 5
local ENFORCE, SHADOW, ADJUST, CLEAR, OWE, RENEW = 0, 1, 2, 3, 4, 5
local FOREVER, MAX_COUNT, LONGEST_HOLD = 7 * 2^50, 2^51, 60e6
local STATE, EMPTY = '<ddd', string.rep('\0', 24)

local call, encode, decode, format = redis.call, struct.pack, struct.unpack, string.format
local min, max, floor = math.min, math.max, math.floor
local keys, input = KEYS, ARGV[1]

local clock, latest, from, till, linger, lease, offset = decode('<dddddd', input)
if clock == 0 then
  local time = call('TIME')
  clock = time[1] * 1e6 + time[2]
end
local now = clock
if latest > now and latest - now < LONGEST_HOLD then now = latest end

local reply = { encode('<dd', clock, now) }
if now < from or now >= till then return reply[1] end -- the calendar windows sent are not today's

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

-- Brings a state up to now, and also returns how much of it is in use.
local function advance(kind, window, quota, ends, count, aux)
  if kind == BUCKET then
    if now >= ends then ends, count, aux = now, 0, max(quota, 1) end
    if quota ~= 0 and aux ~= quota then
      local wait, rest = mul_div(ends - now, aux, quota - 1 - count, quota)
      ends, count, aux = min(now + wait, FOREVER), quota - 1 - rest, quota
    end
    return ends, count, aux, (mul_div(ends - now, aux, window - 1 - count, window))
  elseif kind == SLIDING then
    if now >= ends then return now - now % window + 2 * window, 0, 0, 0 end
    if now >= ends - window then ends, count, aux = ends + window, 0, count end
    return ends, count, aux, count + mul_div(aux, min(ends - window - now, window), window - 1, window)
  elseif now < ends then
    return ends, count, 0, count
  elseif kind == FIXED then
    return now - now % window + window, 0, 0, 0
  end
  return kind == ANCHORED and now + window or window, 0, 0, 0 -- a calendar's window is its end
end

local function charge(kind, window, size, cost, ends, count, aux)
  if kind ~= BUCKET then
    count = count + cost
    return ends, count < MAX_COUNT and count or MAX_COUNT, aux
  elseif size == 0 then
    return ends, count, aux
  end
  local delay, rest = mul_div(cost, window, aux - 1 - count, aux)
  return min(ends + delay, FOREVER), aux - 1 - rest, aux
end

local function refund(kind, window, cost, ticket, ends, count, aux)
  if kind == BUCKET then
    local owed = max(ticket - now, 0)
    local gain, rest = mul_div(cost, window, count, aux)
    if gain > owed then
      ends = ends - owed
    elseif owed > 0 then
      ends, count = ends - gain, rest
    end
  elseif ticket == ends then
    count = max(count - cost, 0)
  elseif kind == SLIDING and ticket == ends - window then
    aux = max(aux - cost, 0)
  end
  return ends, count, aux
end

-- Adds charges that a node made earlier, to the window that it made them in.
local function backdate(kind, window, size, cost, ticket, ends, count, aux)
  if ticket == ends or kind == BUCKET and ends > 0 then
    return charge(kind, window, size, cost, ends, count, aux)
  elseif kind == SLIDING and ticket == ends - window then
    aux = min(aux + cost, MAX_COUNT)
  end
  return ends, count, aux
end

local function value_of(ends, count, aux)
  if now >= ends or count == 0 and aux == 0 then return EMPTY end
  return encode(STATE, ends, count, aux)
end

local function hold_slot(key, ticket, condition)
  call('ZADD', key, condition, format('%d', clock / 1000 + lease), format('%d', ticket))
  call('PEXPIRE', key, format('%d', lease))
end

-- Does all that a concurrent charge asks but take a slot, and returns how many are held.
local function count_slots(key, mode, amount, ticket)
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

local stored = call('MGET', unpack(keys))
local changed = {} -- new values, by key
-- What becomes of each charge's counter if its request is admitted, and if it is
-- refused: a value, a ticket to hold a slot with, or false for nothing.
local if_admitted, if_refused = {}, {}
local first, admitted = 1, true

for i = 1, #keys do
  local key = keys[i]
  local kind, mode, count_refused, last, window, quota, size, amount, ticket
  kind, mode, count_refused, last, window, quota, size, amount, ticket, offset = decode('<BBBBddddd', input, offset)
  local fits, charged, uncharged = true, false, false

  if kind == CONCURRENT then
    local held = count_slots(key, mode, amount, ticket)
    reply[i + 1] = value_of(FOREVER, held, 0)
    fits, charged = held < size, ticket
  else
    local value = changed[key] or stored[i]
    if not value or #value ~= #EMPTY then value, stored[i] = EMPTY, EMPTY end
    reply[i + 1] = value
    local old_ends, old_count, old_aux = decode(STATE, value)
    if mode == CLEAR then
      uncharged = EMPTY
    elseif mode == OWE then
      uncharged = value_of(backdate(kind, window, size, amount, ticket, old_ends, old_count, old_aux))
    else
      local ends, count, aux, used = advance(kind, window, quota, old_ends, old_count, old_aux)
      if mode <= SHADOW then
        fits = used + amount <= size
        if fits or count_refused == 1 then charged = value_of(charge(kind, window, size, amount, ends, count, aux)) end
      elseif amount > 0 then
        ends, count, aux = charge(kind, window, size, amount, ends, count, aux)
      elseif amount < 0 then
        ends, count, aux = refund(kind, window, -amount, ticket, ends, count, aux)
      end
      if ends ~= old_ends or count ~= old_count or aux ~= old_aux then uncharged = value_of(ends, count, aux) end
    end
    if uncharged == value then uncharged = false end
  end

  if mode == ENFORCE and not fits then admitted = false end
  if mode <= SHADOW and count_refused == 1 then uncharged = charged end
  if_admitted[i], if_refused[i] = mode <= SHADOW and fits and charged or uncharged, uncharged

  if last == 1 then
    local outcomes = admitted and if_admitted or if_refused
    for j = first, i do
      local outcome = outcomes[j]
      if type(outcome) == 'number' then
        hold_slot(keys[j], outcome, 'NX')
      elseif outcome then
        changed[keys[j]] = outcome
      end
    end
    first, admitted = i + 1, true
  end
end

for i = 1, #keys do
  local key = keys[i]
  local value = changed[key]
  if value == EMPTY then
    call('DEL', key)
  elseif value then
    local ends = decode('<d', value)
    if stored[i] and ends == decode('<d', stored[i]) then
      call('SET', key, value, 'KEEPTTL')
    else
      call('SET', key, value, 'PX', format('%d', (ends - clock) / 1000 + linger))
    end
  end
  changed[key] = nil
end
return table.concat(reply)
