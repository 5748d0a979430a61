# Twice
<gfx9>
<metric name=Waves block=SQ event=4 descr="waves"></metric>
</gfx9>
<gfx90a base=gfx9>
<metric name=Twice expr=2*Waves></metric>
</gfx90a>
