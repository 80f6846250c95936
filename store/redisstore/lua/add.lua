-- Most calls only add to plain windows that have room, which takes a quarter less time
-- here than in decide.lua. If any charge proves to need more, nothing has been written,
-- and decide.lua does the whole call.

if only_adds == 1 then
  local counts, opened = {}, nil -- opened has the ends of the windows that begin now
  for position = offset, #input, 4 do
    local k, t = decode('<HH', input, position)
    local term, ends, count = terms[t], decode('<dd', values[k])
    if now >= ends then
      opened, count = opened or {}, 0
      opened[k] = opened[k] or term[NEW_ENDS]
    end
    count = (counts[k] or count) + term[AMOUNT]
    if count > term[SIZE] or count > MAX_COUNT or ends - LONGEST_HOLD > term[NEW_ENDS] then
      counts = nil
      break
    end
    counts[k] = count
  end

  if counts then
    for k = 1, counters do
      local ends = opened and opened[k]
      if ends then
        call('SET', keys[k], encode(STATE, ends, counts[k], clock), 'PX', string.format('%d', (ends - clock) / 1000 + linger))
      else
        call('SETRANGE', keys[k], '8', encode('<d', counts[k]))
      end
    end
    return times .. found
  end
end
