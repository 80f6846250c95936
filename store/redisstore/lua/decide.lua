-- The reply is joined once, since Lua hashes every byte of each string that it makes.
local reply = { times } -- then the state before each charge: charge i's is at i + 1
local slots -- the tickets that this request will hold slots with, by key

-- A request is charged as if it were admitted. If it proves not to be, its
-- charges are gone through again, from the same states.
local i, first, charges, short, refused = 1, 1, (#input + 1 - offset) / 4, false, false
while i <= charges do
  local k, t = decode('<HH', input, offset + (i - 1) * 4)
  local kind, mode, count_refused, last, window, quota, size, amount, ticket, new_ends = unpack(terms[t])
  local value = refused and reply[i + 1] or values[k]
  local ends, count, aux = decode(STATE, value)
  local old_ends, used, plain = ends, count, kind ~= SLIDING and kind ~= BUCKET
  -- A window that ends too late began while the clock was ahead, unless the caller's month began on another day then.
  if ends - LONGEST_HOLD > new_ends and (kind ~= OWN_MONTH or ends > now + LONGEST_MONTH) then
    ends = new_ends
    value = encode(STATE, ends, count, aux)
  end

  if kind == CONCURRENT then
    used = count_slots(keys[k], mode, amount, ticket)
    value = used > 0 and encode(STATE, FOREVER, used, 0) or EMPTY
  elseif mode == CLEAR then
    ends = 0
  elseif kind == SLIDING then
    ends, count, aux, used = slide(window, ends, count, aux)
  elseif kind == BUCKET then
    ends, count, aux, used = open_bucket(window, quota, ends, count, aux)
  elseif now >= ends then
    ends, count, aux, used = new_ends, 0, clock, 0 -- a plain window keeps in aux when it began
  end
  reply[i + 1] = value

  local adds = false
  if mode <= SHADOW then
    local fits = used + amount <= size
    if not fits and mode == ENFORCE then short = true end
    adds = fits and not refused or count_refused == 1
  elseif mode == CLEAR or kind == CONCURRENT then -- that is done
  elseif amount >= 0 then
    adds = amount > 0
  elseif kind == BUCKET then
    ends, count = refill(window, -amount, ticket, ends, count, aux)
  elseif ticket == ends then -- a refund goes to the window that gave its ticket
    count = math.max(count + amount, 0)
  elseif kind == SLIDING and ticket == ends - window then
    aux = math.max(aux + amount, 0)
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
    values[k] = now < ends and (count ~= 0 or aux ~= 0 and not plain) and encode(STATE, ends, count, aux) or EMPTY
    if ends ~= old_ends then moved[k] = true end

    if mode > SHADOW and with_marks == 1 then
      if mode == CLEAR then
        note_reset(k)
      elseif amount < 0 and values[k] ~= value then
        note_refund(k, aux)
      end
    end
  end

  i = i + 1
  if last == 1 then
    if short and not refused then
      i, refused = first, true
    else
      if slots then
        for key, held_by in pairs(slots) do hold_slot(key, held_by) end
        slots = nil
      end
      first, short, refused = i, false, false
    end
  end
end

local news = with_marks == 1 and save_marks()
for k = 1, counters do
  local value = values[k]
  reply[charges + 1 + k] = value
  if value == EMPTY then
    if stored[k] then call('DEL', keys[k]) end
  elseif value == stored[k] then -- nothing to write
  elseif moved[k] then
    call('SET', keys[k], value, 'PX', string.format('%d', (decode('<d', value) - clock) / 1000 + linger))
  else
    call('SETRANGE', keys[k], '0', value) -- keeps the expiry, and costs less than SET
  end
end
if news then reply[#reply + 1] = news end
return concat(reply)
