// Whom this page serves: this machine's operator, the same person on another machine's page, or a paired device.

export const site = /** @type {"local" | "remote" | "device"} */ (document.documentElement.dataset.site);

/** The node refuses all that a device may not do. The page only leaves out the controls for it. */
export const isDevice = site === "device";
