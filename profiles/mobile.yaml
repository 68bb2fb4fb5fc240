# Emulates a phone: a narrow touch screen and a mobile User-Agent.
page:
  mobile: true
  width: 412
  height: 915
  scale: 2
