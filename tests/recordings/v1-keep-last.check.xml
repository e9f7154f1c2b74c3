<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="7" failures="0" errors="0">
  <testsuite name="luaprof check" tests="7" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_stall">
      <system-out>max_stall: under 5.0 ms, with 20 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu">
      <system-out>max_cpu: 27 ms, with 85 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine handler">
      <system-out>max_cpu of coroutine handler: 26 ms, with 83 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine handler">
      <system-out>max_blocked of coroutine handler: 0, with 100 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine handler">
      <system-out>max_resumes of coroutine handler: 14, with 130 allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                 LIMIT            MEASURED  ALLOWED
ok      the run            max_stall    under 5.0 ms    20 ms
ok      the run            max_leaked              0        0
ok      the run            max_failed              0        0
ok      the run            max_cpu             27 ms    85 ms
ok      coroutine handler  max_cpu             26 ms    83 ms
ok      coroutine handler  max_blocked             0   100 ms
ok      coroutine handler  max_resumes            14      130

The recording lacks the first 3.2 s of the run; only the rest is judged.

Within the budget: 7 limits hold.
</system-out>
  </testsuite>
</testsuites>
