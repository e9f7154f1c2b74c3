<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="8" failures="0" errors="0">
  <testsuite name="luaprof check" tests="8" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_stall">
      <system-out>max_stall: 28 ms, with 85 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu">
      <system-out>max_cpu: 70 ms, with 180 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine physics">
      <system-out>max_cpu of coroutine physics: 21 ms, with 73 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine physics">
      <system-out>max_blocked of coroutine physics: 6.0 ms, with 120 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine physics">
      <system-out>max_resumes of coroutine physics: 8, with 120 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of function spin">
      <system-out>max_cpu of function spin: 59 ms, with 150 ms allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                 LIMIT        MEASURED  ALLOWED
ok      the run            max_stall       28 ms    85 ms
ok      the run            max_leaked          0        0
ok      the run            max_failed          0        0
ok      the run            max_cpu         70 ms   180 ms
ok      coroutine physics  max_cpu         21 ms    73 ms
ok      coroutine physics  max_blocked    6.0 ms   120 ms
ok      coroutine physics  max_resumes         8      120
ok      function spin      max_cpu         59 ms   150 ms

1 zone was closed by an error, namely &quot;frame &gt; load&quot;.

Within the budget: 8 limits hold.
</system-out>
  </testsuite>
</testsuites>
