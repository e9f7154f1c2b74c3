<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="luaprof check" tests="6" failures="0" errors="0">
  <testsuite name="luaprof check" tests="6" failures="0" errors="0">
    <testcase classname="luaprof.check" name="max_leaked">
      <system-out>max_leaked: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_failed">
      <system-out>max_failed: 0, with 0 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions">
      <system-out>max_instructions: 2,400,280, with 2,650,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_resumes of coroutine game.lua:*">
      <system-out>max_resumes of coroutine game.lua:*: 4, with 110 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of coroutine game.lua:*">
      <system-out>max_instructions of coroutine game.lua:*: 1,200,090, with 1,330,000 allowed.</system-out>
    </testcase>
    <testcase classname="luaprof.check" name="max_instructions of function spin">
      <system-out>max_instructions of function spin: 2,400,048, with 2,650,000 allowed.</system-out>
    </testcase>
    <system-out>RESULT  OF                    LIMIT              MEASURED    ALLOWED
ok      the run               max_leaked                0          0
ok      the run               max_failed                0          0
ok      the run               max_instructions  2,400,280  2,650,000
ok      coroutine game.lua:*  max_resumes               4        110
ok      coroutine game.lua:*  max_instructions  1,200,090  1,330,000
ok      function spin         max_instructions  2,400,048  2,650,000

Within the budget: 6 limits hold.
</system-out>
  </testsuite>
</testsuites>
