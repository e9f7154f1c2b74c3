<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="19" failures="0" errors="0">
  <testsuite name="luaprof check" tests="19" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_stall">
      <system-out>max_stall: 91 ms, with 280 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 18, with 46 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 1, with 2 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu">
      <system-out>max_cpu: 143 ms, with 320 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine admin">
      <system-out>max_cpu of coroutine admin: 51 ms, with 140 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine admin">
      <system-out>max_blocked of coroutine admin: 134 ms, with 510 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine admin">
      <system-out>max_resumes of coroutine admin: 4, with 110 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine handler">
      <system-out>max_cpu of coroutine handler: 84 ms, with 200 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine handler">
      <system-out>max_blocked of coroutine handler: 0, with 100 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine handler">
      <system-out>max_resumes of coroutine handler: 40, with 180 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function burn">
      <system-out>max_cpu of function burn: 134 ms, with 300 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function handler">
      <system-out>max_cpu of function handler: 84 ms, with 200 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu_percent of function handler">
      <system-out>max_cpu_percent of function handler: 58.7%, with 99% allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function Server.render">
      <system-out>max_cpu of function Server.render: 84 ms, with 200 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu_percent of function Server.render">
      <system-out>max_cpu_percent of function Server.render: 58.7%, with 99% allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function admin">
      <system-out>max_cpu of function admin: 51 ms, with 140 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu_percent of function admin">
      <system-out>max_cpu_percent of function admin: 35.4%, with 64% allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function export">
      <system-out>max_cpu of function export: 50 ms, with 130 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu_percent of function export">
      <system-out>max_cpu_percent of function export: 34.9%, with 63% allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                      LIMIT            MEASURED  ALLOWED
ok      the run                 max_stall           91 ms   280 ms
ok      the run                 max_leaked             18       46
ok      the run                 max_failed              1        2
ok      the run                 max_cpu            143 ms   320 ms
ok      coroutine admin         max_cpu             51 ms   140 ms
ok      coroutine admin         max_blocked        134 ms   510 ms
ok      coroutine admin         max_resumes             4      110
ok      coroutine handler       max_cpu             84 ms   200 ms
ok      coroutine handler       max_blocked             0   100 ms
ok      coroutine handler       max_resumes            40      180
ok      function burn           max_cpu            134 ms   300 ms
ok      function handler        max_cpu             84 ms   200 ms
ok      function handler        max_cpu_percent     58.7%      99%
ok      function Server.render  max_cpu             84 ms   200 ms
ok      function Server.render  max_cpu_percent     58.7%      99%
ok      function admin          max_cpu             51 ms   140 ms
ok      function admin          max_cpu_percent     35.4%      64%
ok      function export         max_cpu             50 ms   130 ms
ok      function export         max_cpu_percent     34.9%      63%

Within the budget: 19 limits hold.
</system-out>
  </testsuite>
</testsuites>
