<?xml version="1.0" encoding="UTF-8"?>
<!-- A made-up workflow in Pegasus's DAX format. It records times and files, but no commands, so it
     can be simulated or replayed. -->
<adag name="workflow">
  <job id="split" runtime="4">
    <uses file="left.dat" link="output" size="20000000"/>
    <uses file="right.dat" link="output" size="50000000"/>
  </job>
  <job id="left" runtime="12">
    <uses file="left.dat" link="input" size="20000000"/>
  </job>
  <job id="right" runtime="30">
    <uses file="right.dat" link="input" size="50000000"/>
  </job>
  <job id="join" runtime="2"/>
  <child ref="left"><parent ref="split"/></child>
  <child ref="right"><parent ref="split"/></child>
  <child ref="join"><parent ref="left"/><parent ref="right"/></child>
</adag>
