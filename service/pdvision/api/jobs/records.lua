-- Each change to one key's jobs in Valkey, as one atomic step. records.py calls these, and describes the keys.
local job, expiry, requests, answers = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local operation, id = ARGV[1], ARGV[2]
local clock = redis.call('TIME')
local now_ms = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function total(ledger)
  return tonumber(redis.call('HGET', ledger, 'total') or 0)
end

local function strike(ledger, name)
  local size = redis.call('HGET', ledger, name)
  if size then
    redis.call('HDEL', ledger, name)
    redis.call('HINCRBY', ledger, 'total', '-' .. size)
  end
end

local function forget(name)
  strike(requests, name)
  strike(answers, name)
  redis.call('ZREM', expiry, name)
end

local function enter(ledger, size, lifetime_ms)
  forget(id)
  redis.call('HSET', ledger, id, size)
  redis.call('HINCRBY', ledger, 'total', size)
  redis.call('ZADD', expiry, now_ms + lifetime_ms, id)
  redis.call('PEXPIRE', job, lifetime_ms)
end

-- A job that was deleted and sent again under the same Idempotency-Key has the same id, but another time of creation.
local function is_unfinished(created)
  return redis.call('HGET', job, 'created') == created and redis.call('HEXISTS', job, 'request') == 1
end

local operations = {}

function operations.add(share, size, lifetime_ms, created, fingerprint, status, request)
  if redis.call('EXISTS', job) == 0 then
    if total(requests) + total(answers) >= tonumber(share) then
      return false
    end
    redis.call('HSET', job, 'created', created, 'fingerprint', fingerprint, 'status', status, 'request', request)
    enter(requests, size, lifetime_ms)
  end
  return redis.call('HMGET', job, 'fingerprint', 'status')
end

function operations.start()
  if redis.call('HEXISTS', job, 'request') == 0 then
    return false
  end
  local starts = redis.call('HINCRBY', job, 'starts', 1)
  return {redis.call('HGET', job, 'status'), starts, redis.call('HSTRLEN', job, 'request')}
end

function operations.update(created, status, change_of_starts)
  if not is_unfinished(created) then
    return false
  end
  redis.call('HSET', job, 'status', status)
  redis.call('HINCRBY', job, 'starts', change_of_starts)
  return true
end

function operations.finish(created, size, lifetime_ms, status, answer)
  if is_unfinished(created) then
    redis.call('HSET', job, 'status', status, 'answer', answer)
    redis.call('HDEL', job, 'request')
    enter(answers, size, lifetime_ms)
  end
end

function operations.delete()
  forget(id)
  return redis.call('DEL', job)
end

function operations.answer_bytes()
  return total(answers)
end

function operations.unfinished_count()
  return math.max(redis.call('HLEN', requests) - 1, 0)
end

-- Without an id, `job` is what the names of all the owner's jobs begin with.
function operations.statuses()
  local statuses = {}
  for _, name in ipairs(redis.call('ZRANGE', expiry, 0, -1)) do
    statuses[#statuses + 1] = redis.call('HGET', job .. name, 'status') or nil
  end
  return '{"jobs":[' .. table.concat(statuses, ',') .. ']}'
end

for _, name in ipairs(redis.call('ZRANGEBYSCORE', expiry, '-inf', now_ms)) do
  forget(name)
end
return operations[operation](unpack(ARGV, 3))
