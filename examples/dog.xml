<mujoco model="dog">
  <compiler angle="radian"/>
  <option timestep="0.004"/>
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.5"/>
    <geom type="capsule" contype="0" conaffinity="0" rgba="0.8 0.55 0.3 1"/>
    <position kp="35" forcerange="-25 25"/>
    <default class="hip"><joint axis="1 0 0" range="-0.8 0.8"/><geom type="sphere" size="0.045"/></default>
    <default class="thigh"><joint range="-0.7 3"/><geom size="0.028" fromto="0 0 0 0 0 -0.2"/></default>
    <default class="knee"><joint range="-2.7 -0.8"/><geom size="0.016" fromto="0 0 0 0 0 -0.2"/></default>
    <default class="foot"><geom type="sphere" size="0.025" pos="0 0 -0.2" contype="1"/></default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 0.1" conaffinity="1" rgba="0.8 0.8 0.8 1"/>
    <body name="chest" pos="0 0 0.45">
      <freejoint/>
      <geom type="box" size="0.22 0.07 0.045" mass="5"/>
      <site name="imu"/>
      <body pos="0.2 -0.08 0">
        <joint name="FR_hip" class="hip"/><geom class="hip"/>
        <body pos="0 -0.04 0">
          <joint name="FR_thigh" class="thigh"/><geom class="thigh"/>
          <body pos="0 0 -0.2">
            <joint name="FR_knee" class="knee"/><geom class="knee"/>
            <geom name="FR" class="foot"/><site name="FR" pos="0 0 -0.2"/>
          </body>
        </body>
      </body>
      <body pos="0.2 0.08 0">
        <joint name="FL_hip" class="hip"/><geom class="hip"/>
        <body pos="0 0.04 0">
          <joint name="FL_thigh" class="thigh"/><geom class="thigh"/>
          <body pos="0 0 -0.2">
            <joint name="FL_knee" class="knee"/><geom class="knee"/>
            <geom name="FL" class="foot"/><site name="FL" pos="0 0 -0.2"/>
          </body>
        </body>
      </body>
      <body pos="-0.2 -0.08 0">
        <joint name="RR_hip" class="hip"/><geom class="hip"/>
        <body pos="0 -0.04 0">
          <joint name="RR_thigh" class="thigh"/><geom class="thigh"/>
          <body pos="0 0 -0.2">
            <joint name="RR_knee" class="knee"/><geom class="knee"/>
            <geom name="RR" class="foot"/><site name="RR" pos="0 0 -0.2"/>
          </body>
        </body>
      </body>
      <body pos="-0.2 0.08 0">
        <joint name="RL_hip" class="hip"/><geom class="hip"/>
        <body pos="0 0.04 0">
          <joint name="RL_thigh" class="thigh"/><geom class="thigh"/>
          <body pos="0 0 -0.2">
            <joint name="RL_knee" class="knee"/><geom class="knee"/>
            <geom name="RL" class="foot"/><site name="RL" pos="0 0 -0.2"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="FR_hip"/><position joint="FR_thigh"/><position joint="FR_knee"/>
    <position joint="FL_hip"/><position joint="FL_thigh"/><position joint="FL_knee"/>
    <position joint="RR_hip"/><position joint="RR_thigh"/><position joint="RR_knee"/>
    <position joint="RL_hip"/><position joint="RL_thigh"/><position joint="RL_knee"/>
  </actuator>

  <sensor>
    <gyro name="gyro" site="imu"/>
    <velocimeter name="local_linvel" site="imu"/>
    <accelerometer name="accelerometer" site="imu"/>
    <framelinvel name="FR_global_linvel" objtype="site" objname="FR"/>
    <contact name="FR_floor_found" geom1="FR" geom2="floor"/>
    <framelinvel name="FL_global_linvel" objtype="site" objname="FL"/>
    <contact name="FL_floor_found" geom1="FL" geom2="floor"/>
    <framelinvel name="RR_global_linvel" objtype="site" objname="RR"/>
    <contact name="RR_floor_found" geom1="RR" geom2="floor"/>
    <framelinvel name="RL_global_linvel" objtype="site" objname="RL"/>
    <contact name="RL_floor_found" geom1="RL" geom2="floor"/>
  </sensor>

  <keyframe>
    <key name="home" qpos="0 0 0.28  1 0 0 0  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8  0 0.9 -1.8"/>
  </keyframe>
</mujoco>
