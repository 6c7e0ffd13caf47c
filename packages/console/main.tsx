import { type JSX, render } from "preact";
import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { pause } from "./browser.ts";
import { SignIn } from "./pages/sign-in.tsx";
import { Problem } from "./parts/states.tsx";
import { applyTheme } from "./parts/theme.tsx";
import { amend, usePlace } from "./place.ts";
import { asError, RETRY_MS } from "./requests.ts";
import { connect, type Identity, type Session, SessionContext } from "./session.ts";
import { Shell } from "./shell.tsx";
import { useStoredKey } from "./stored-key.ts";

type Keyed = { apiKey: string; signOut: Session["signOut"] };

const identify = async (apiKey: string): Promise<Identity> => connect(apiKey).request("GET", "/v1/me");

function SignedIn({ apiKey, identity, signOut }: Keyed & { identity: Identity }): JSX.Element {
  const place = usePlace();
  const named = place.query.tenant;
  const tenant = (identity.scope === "admin" && named) || identity.tenant;
  const session = useMemo(() => ({ ...identity, tenant, api: connect(apiKey, tenant), signOut }), [tenant]);
  // A tenant's own address must open for the admin too.
  useLayoutEffect(() => {
    if (!named && tenant !== "default") amend({ tenant });
  }, [place]);
  return (
    <SessionContext.Provider value={session}>
      <Shell place={place} />
    </SessionContext.Provider>
  );
}

/** Only a refusal ends a session. While the server cannot be reached, the key is kept and tried again. */
function Identified({ apiKey, signOut }: Keyed): JSX.Element | null {
  const [{ identity, problem }, setState] = useState<{ identity?: Identity; problem?: string }>({});
  useEffect(() => {
    let isShown = true;
    void (async () => {
      for (; isShown; await pause(RETRY_MS)) {
        try {
          return setState({ identity: await identify(apiKey) });
        } catch (thrown) {
          const { kind, message } = asError(thrown);
          if (kind === "unauthorized") return signOut(message);
          setState({ problem: `${message} Trying again…` });
        }
      }
    })();
    return () => {
      isShown = false;
    };
  }, []);
  if (identity) return <SignedIn {...{ apiKey, identity, signOut }} />;
  return problem ? (
    <main class="sign-in">
      <Problem message={problem} />
      <button type="button" onClick={() => signOut()}>
        Sign out
      </button>
    </main>
  ) : null;
}

function App(): JSX.Element {
  const { apiKey, keep, drop, dropAll } = useStoredKey();
  const [problem, setProblem] = useState<string>();

  function signOut(reason?: string): void {
    setProblem(reason);
    if (reason) drop();
    else {
      dropAll();
      amend({ tenant: undefined });
    }
  }

  const signIn = (key: string, remember: boolean): Promise<void> =>
    identify(key).then(
      () => {
        setProblem(undefined);
        keep(key, remember);
      },
      (error: unknown) => setProblem(asError(error).message),
    );

  return apiKey ? <Identified key={apiKey} {...{ apiKey, signOut }} /> : <SignIn problem={problem} onSubmit={signIn} />;
}

applyTheme();
render(<App />, document.getElementById("app") as HTMLElement);
