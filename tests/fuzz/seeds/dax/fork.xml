<?xml version="1.0" encoding="UTF-8"?>
<adag xmlns="http://pegasus.isi.edu/schema/DAX" name="fork" jobCount="3">
  <job id="a" name="split" runtime="12.5" cores="2">
    <uses file="part" link="output" size="3000000000"/>
  </job>
  <job id="b" runtime="4"><uses file="part" link="input" size="7"/></job>
  <job id="c" runtime="1.25"><uses name="part" link="inout"/></job>
  <child ref="b"><parent ref="a"/></child>
  <child ref="c"><parent ref="a"/><parent ref="b"/></child>
</adag>
