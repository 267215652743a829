# For a guest without KVM, which computes several times slower.
{ lib, ... }:
{
  # The guest takes its processor for one of 7 GHz, so its time passes two or three times slower, and no timeout
  # needs raising. The rest saves work.
  boot.kernelParams = lib.mkAfter [
    "tsc_early_khz=7000000"
    "tsc=reliable"
    "clocksource=tsc"
    "audit=0"
    "init_on_alloc=0"
    "mitigations=off"
    "systemd.setenv=GOGC=400"
  ];

  # The date must still be right, for certificates and for `kubegen deploy`.
  systemd.services.keep-the-date = {
    wantedBy = [ "sysinit.target" ];
    unitConfig.DefaultDependencies = false;
    script = ''
      while read -r now </sys/class/rtc/rtc0/since_epoch; do
        ((now <= EPOCHSECONDS)) || date --set="@$now" >/dev/null
        sleep 2
      done
    '';
  };
}
