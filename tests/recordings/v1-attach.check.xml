<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="13" failures="0" errors="0">
  <testsuite name="luaprof check" tests="13" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_stall">
      <system-out>max_stall: 41 ms, with 130 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 1, with 2 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu">
      <system-out>max_cpu: 57 ms, with 150 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine admin">
      <system-out>max_cpu of coroutine admin: 18 ms, with 67 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine admin">
      <system-out>max_blocked of coroutine admin: 50 ms, with 250 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine admin">
      <system-out>max_resumes of coroutine admin: 1, with 110 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine handler">
      <system-out>max_cpu of coroutine handler: 37 ms, with 110 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine handler">
      <system-out>max_blocked of coroutine handler: 0, with 100 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine handler">
      <system-out>max_resumes of coroutine handler: 20, with 140 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function burn">
      <system-out>max_cpu of function burn: 55 ms, with 140 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function handler">
      <system-out>max_cpu of function handler: 37 ms, with 110 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function Server.render">
      <system-out>max_cpu of function Server.render: 37 ms, with 110 ms allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                      LIMIT        MEASURED  ALLOWED
ok      the run                 max_stall       41 ms   130 ms
ok      the run                 max_leaked          0        0
ok      the run                 max_failed          1        2
ok      the run                 max_cpu         57 ms   150 ms
ok      coroutine admin         max_cpu         18 ms    67 ms
ok      coroutine admin         max_blocked     50 ms   250 ms
ok      coroutine admin         max_resumes         1      110
ok      coroutine handler       max_cpu         37 ms   110 ms
ok      coroutine handler       max_blocked         0   100 ms
ok      coroutine handler       max_resumes        20      140
ok      function burn           max_cpu         55 ms   140 ms
ok      function handler        max_cpu         37 ms   110 ms
ok      function Server.render  max_cpu         37 ms   110 ms

Within the budget: 13 limits hold.
</system-out>
  </testsuite>
</testsuites>
