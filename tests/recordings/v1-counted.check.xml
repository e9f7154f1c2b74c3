<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="11" failures="0" errors="0">
  <testsuite name="luaprof check" tests="11" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions">
      <system-out>max_instructions: 960,734, with 1,060,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine summer">
      <system-out>max_resumes of coroutine summer: 21, with 150 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of coroutine summer">
      <system-out>max_instructions of coroutine summer: 800,265, with 882,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine reader">
      <system-out>max_resumes of coroutine reader: 21, with 150 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of coroutine reader">
      <system-out>max_instructions of coroutine reader: 160,345, with 178,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of function checksum">
      <system-out>max_instructions of function checksum: 800,120, with 882,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of function Parser.parse">
      <system-out>max_instructions of function Parser.parse: 160,140, with 178,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of function reader">
      <system-out>max_instructions of function reader: 160,345, with 178,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of function summer">
      <system-out>max_instructions of function summer: 800,265, with 882,000 allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                     LIMIT             MEASURED    ALLOWED
ok      the run                max_leaked               0          0
ok      the run                max_failed               0          0
ok      the run                max_instructions   960,734  1,060,000
ok      coroutine summer       max_resumes             21        150
ok      coroutine summer       max_instructions   800,265    882,000
ok      coroutine reader       max_resumes             21        150
ok      coroutine reader       max_instructions   160,345    178,000
ok      function checksum      max_instructions   800,120    882,000
ok      function Parser.parse  max_instructions   160,140    178,000
ok      function reader        max_instructions   160,345    178,000
ok      function summer        max_instructions   800,265    882,000

Within the budget: 11 limits hold.
</system-out>
  </testsuite>
</testsuites>
