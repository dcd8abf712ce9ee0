package launch

const sysSeccomp, sysExecveat = 317, 322
