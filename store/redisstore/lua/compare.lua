-- A call brings what the node remembers of its counters, if anything: their values
-- in ARGV[2] and their kinds in ARGV[3]. Nearly always Redis has at least as much,
-- and the call goes on. If it has less, only the counter's mark can tell why. The
-- call then ends here, and is sent again with the marks for restore.lua.

local found, remembered = concat(values), ARGV[2]

if remembered and with_marks == 0 then
  local NEEDS_MARKS = '?'
  if latest - clock >= LONGEST_HOLD then return times .. NEEDS_MARKS end -- the clock has gone back
  if found ~= remembered then
    for k = 1, counters do
      local old_ends, old_count, old_aux = decode(STATE, remembered, k * 24 - 23)
      if now < old_ends then
        local ends, count, aux = decode(STATE, values[k])
        local kind, has_less = ARGV[3]:byte(k), ends < old_ends
        if kind == SLIDING and ends > old_ends then -- the remembered window is now the previous one
          has_less = aux < old_count
        elseif kind ~= BUCKET then
          has_less = has_less or count < old_count or aux ~= old_aux
        end
        if has_less then return times .. NEEDS_MARKS end
      end
    end
  end
end
