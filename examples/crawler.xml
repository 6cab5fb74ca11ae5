<!-- A sledge that drags itself along with one arm. -->
<mujoco>
  <option timestep="0.01"/>
  <default>
    <joint armature="0.02" damping="0.5" axis="0 1 0"/>
    <geom type="capsule" size="0.04" rgba="0.9 0.6 0 1"/>
    <motor ctrlrange="-1 1" gear="12"/>
  </default>
  <worldbody>
    <geom type="plane" size="10 10 1" friction="0.2"/>
    <body name="sledge" pos="0 0 0.1">
      <joint type="slide" axis="1 0 0" armature="0" damping="0"/>
      <joint type="slide" axis="0 0 1" armature="0" damping="0"/>
      <joint armature="0" damping="0"/>
      <geom fromto="-0.25 0 0 0.2 0 0" size="0.1" density="400" friction="0.2" rgba="0 0.45 0.7 1"/>
      <body pos="0.2 0 0.08">
        <joint name="shoulder" range="-60 30"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <body pos="0.3 0 0">
          <joint name="elbow" range="0 120"/>
          <geom fromto="0 0 0 0.3 0 0" friction="1.5"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder"/>
    <motor joint="elbow"/>
  </actuator>
</mujoco>
