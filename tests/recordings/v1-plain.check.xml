<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="7" failures="0" errors="0">
  <testsuite name="luaprof check" tests="7" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_stall">
      <system-out>max_stall: 254 ms, with 770 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 1, with 2 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu">
      <system-out>max_cpu: 13 ms, with 57 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_cpu of coroutine worker">
      <system-out>max_cpu of coroutine worker: 8.8 ms, with 48 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_blocked of coroutine worker">
      <system-out>max_blocked of coroutine worker: 254 ms, with 870 ms allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine worker">
      <system-out>max_resumes of coroutine worker: 4, with 110 allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                LIMIT        MEASURED  ALLOWED
ok      the run           max_stall      254 ms   770 ms
ok      the run           max_leaked          0        0
ok      the run           max_failed          1        2
ok      the run           max_cpu         13 ms    57 ms
ok      coroutine worker  max_cpu        8.8 ms    48 ms
ok      coroutine worker  max_blocked    254 ms   870 ms
ok      coroutine worker  max_resumes         4      110

Within the budget: 7 limits hold.
</system-out>
  </testsuite>
</testsuites>
