// Names that extensions import and that the pinned omp has no types for: it has dropped them, or maps them as it loads.
declare module "@oh-my-pi/pi-coding-agent/config/model-config-values";
declare module "@oh-my-pi/pi-coding-agent/utils/git";
declare module "@mariozechner/*";
declare module "@earendil-works/*";
declare module "typebox";
