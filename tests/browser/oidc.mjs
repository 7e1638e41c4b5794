// A real OpenID provider with one client. Whoever types an address into its development login has that address.
// usage: node oidc.mjs NPM_PREFIX CALLBACK_URL CLIENT_SECRET
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [prefix, callback, secret] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(createRequire(join(prefix, "index.js")).resolve("oidc-provider")));

const server = createServer().listen(0, "127.0.0.1", () => {
  // Under this name it is another site than the workbench, as a real one is.
  const issuer = `http://localhost:${server.address().port}`;
  const provider = new Provider(issuer, {
    clients: [{ client_id: "playhead", client_secret: secret, redirect_uris: [callback] }],
    pkce: { required: () => true },
    claims: { email: ["email", "email_verified"], profile: ["name"] },
    findAccount: (context, id) => ({ accountId: id, claims: () => ({ sub: id, email: id, email_verified: true }) }),
  });
  provider.use(async (context, next) => {
    await next();
    if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, ""); // A web font.
  });
  server.on("request", provider.callback());
  console.log(`Issuer: ${issuer}`);
});
