<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="17" failures="0" errors="0">
  <testsuite name="luaprof check" tests="17" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_stall">
      <system-out>max_stall: 142 ms, with 430 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 30, with 70 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 1, with 2 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu">
      <system-out>max_cpu: 183 ms, with 400 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine admin">
      <system-out>max_cpu of coroutine admin: 51 ms, with 140 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine admin">
      <system-out>max_blocked of coroutine admin: 198 ms, with 700 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine admin">
      <system-out>max_resumes of coroutine admin: 4, with 110 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine handler">
      <system-out>max_cpu of coroutine handler: 122 ms, with 280 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine handler">
      <system-out>max_blocked of coroutine handler: 0, with 100 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine handler">
      <system-out>max_resumes of coroutine handler: 60, with 220 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function burn">
      <system-out>max_cpu of function burn: 170 ms, with 380 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function handler">
      <system-out>max_cpu of function handler: 122 ms, with 280 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function Server.render">
      <system-out>max_cpu of function Server.render: 120 ms, with 270 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function admin">
      <system-out>max_cpu of function admin: 51 ms, with 140 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu_percent of function admin">
      <system-out>max_cpu_percent of function admin: 27.6%, with 52% allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function export">
      <system-out>max_cpu of function export: 50 ms, with 140 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu_percent of function export">
      <system-out>max_cpu_percent of function export: 27.5%, with 52% allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                      LIMIT            MEASURED  ALLOWED
ok      the run                 max_stall          142 ms   430 ms
ok      the run                 max_leaked             30       70
ok      the run                 max_failed              1        2
ok      the run                 max_cpu            183 ms   400 ms
ok      coroutine admin         max_cpu             51 ms   140 ms
ok      coroutine admin         max_blocked        198 ms   700 ms
ok      coroutine admin         max_resumes             4      110
ok      coroutine handler       max_cpu            122 ms   280 ms
ok      coroutine handler       max_blocked             0   100 ms
ok      coroutine handler       max_resumes            60      220
ok      function burn           max_cpu            170 ms   380 ms
ok      function handler        max_cpu            122 ms   280 ms
ok      function Server.render  max_cpu            120 ms   270 ms
ok      function admin          max_cpu             51 ms   140 ms
ok      function admin          max_cpu_percent     27.6%      52%
ok      function export         max_cpu             50 ms   140 ms
ok      function export         max_cpu_percent     27.5%      52%

Within the budget: 17 limits hold.
</system-out>
  </testsuite>
</testsuites>
