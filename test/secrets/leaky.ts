/** Every credential below holds this, and no output may. */
export const CREDENTIAL = "hunter2";

export const DIAGNOSIS = 'vol-0b2737f6a6f0fb23c at /dev/xvdba with secret "db/login"';

/** An error in which a careless driver quotes all that it has. */
export const LEAKY = [
  `cannot attach ${DIAGNOSIS}:`,
  "password=hunter2a",
  "Authorization: Bearer hunter2b",
  "--key=hunter2c",
  '{"secretKey":"hunter2d"}',
  "https://admin:hunter2e@array.test",
  "?sv=2024&sig=hunter2f",
  'secrets:<key:"userKey" value:"hunter2g" >',
].join(" ");
