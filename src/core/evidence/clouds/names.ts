/** The values of `--cloud`. */
export const CLOUDS = ["aws", "gce", "azure"] as const;
export type CloudName = (typeof CLOUDS)[number];

export const CLOUD_CHOICES = `${CLOUDS.slice(0, -1).join(", ")} or ${CLOUDS.at(-1)}`;
