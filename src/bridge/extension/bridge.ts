// The host's side of the link for the top-level session: it feeds a sidecar and keeps one running.

import type { ExtensionAPI } from "@oh-my-pi/pi-coding-agent";
import { Calls } from "./calls.ts";
import type { Hooks } from "./hooks.ts";
import { attempt, type Call, describe, type Outcome, RESTARTS, type ToHost, text, VERSION } from "./link.ts";
import { Mirror } from "./mirror.ts";
import { Sidecar } from "./sidecar.ts";

const START_MS = 3000;
const RESTART_MS = 100;
/** omp gives a shutdown handler 2 s. The sidecar needs a few milliseconds. */
const STOP_MS = 250;

export interface Settings {
  dir: string;
  token: string;
}

type Bus = ExtensionAPI["events"];

export class Bridge {
  private readonly mirror = new Mirror(() => this.schedule());
  private readonly calls: Calls;
  private readonly buses = new Map<Bus, (() => void)[]>();
  private sidecar: Sidecar | undefined;
  private staleInode: string | null = null;
  private restarts = 0;
  private stopped = false;
  private scheduled = false;
  /** As last sent. */
  private adopted: { sessionId: string | null; root: string | null } | undefined;

  constructor(
    readonly hooks: Hooks,
    private readonly settings: Settings,
  ) {
    this.calls = new Calls(hooks, this.mirror);
  }

  /** Resolves once the socket can be reached, or it is clear that it cannot. */
  start(): Promise<void> {
    return within(START_MS, new Promise<void>((ready) => this.launch(ready)));
  }

  async stop(): Promise<void> {
    const sidecar = this.sidecar;
    attempt(() => this.sync());
    this.stopped = true;
    this.sidecar = undefined;
    this.mirror.stop();
    for (const bus of this.buses.keys()) this.ignore(bus);
    sidecar?.close();
    if (sidecar) await within(STOP_MS, sidecar.ended);
  }

  adopt(): void {
    if (this.stopped) return;
    this.adopted = { sessionId: this.hooks.sessionId(), root: this.hooks.root() };
    const rows = this.mirror.snapshot(this.hooks.registry());
    this.sidecar?.send({ type: "adopt", ...this.adopted, probe: this.hooks.probe(), rows });
    this.listen(this.hooks.pi.events);
    this.listen(this.hooks.taskSession()?.subagentEventBus);
  }

  /** An agent's own bus carries only its direct children, so each agent's is heard. */
  listen(bus: Bus | undefined): void {
    if (!bus || this.stopped || this.buses.has(bus)) return;
    const onLifecycle = (data: unknown) => {
      const { id, agent, status, sessionFile, parentToolCallId } = data as Record<string, unknown>;
      if (typeof id !== "string") return;
      this.mirror.mark(id);
      if (status !== "started" || typeof agent !== "string") return;
      // A turn of our own starts with the same event, under whichever definition the client chose.
      if (parentToolCallId === undefined && this.calls.hasTurn(id)) return;
      this.sync();
      const frame = this.mirror.spawned(id, agent, text(sessionFile));
      if (frame) this.sidecar?.send(frame);
    };
    const onProgress = (data: unknown) => {
      const id = (data as { progress?: { id?: unknown } }).progress?.id;
      if (typeof id === "string") this.mirror.progressed(id);
    };
    attempt(() =>
      this.buses.set(bus, [
        bus.on("task:subagent:lifecycle", onLifecycle),
        bus.on("task:subagent:progress", onProgress),
      ]),
    );
  }

  ignore(bus: Bus): void {
    for (const unsubscribe of this.buses.get(bus) ?? []) attempt(unsubscribe);
    this.buses.delete(bus);
  }

  private launch(ready: () => void = () => {}): void {
    if (this.stopped) return;
    let sidecar: Sidecar;
    const hear = (frame: ToHost) => {
      if (frame.type === "call") attempt(() => this.answer(sidecar, frame));
      else if (frame.type === "warn") this.hooks.warn(frame.text);
      else if (frame.type === "failed") this.giveUp(frame.message);
      else this.staleInode = frame.inode;
      if (frame.type === "listening" || frame.type === "failed") ready();
    };
    try {
      sidecar = new Sidecar(hear);
    } catch (error) {
      this.giveUp(`the sidecar cannot be started (${describe(error)}); run \`ompkit extension\` again`);
      ready();
      return;
    }
    this.sidecar = sidecar;
    attempt(() => sidecar.ended.then((how) => this.died(how)).finally(ready));
    sidecar.send({
      type: "init",
      version: VERSION,
      ...this.settings,
      pid: process.pid,
      staleInode: this.staleInode,
    });
    this.adopt();
    for (const frame of this.mirror.spawns()) sidecar.send(frame);
  }

  private died(how: string): void {
    if (this.stopped) return;
    this.sidecar = undefined;
    if (this.restarts === RESTARTS) {
      this.giveUp(`the sidecar ended (${how}) after ${RESTARTS} restarts; omp carries on without the bridge`);
      return;
    }
    this.restarts += 1;
    this.hooks.warn(`Noli bridge: the sidecar ended (${how}); restart ${this.restarts} of ${RESTARTS}`);
    setTimeout(() => attempt(() => this.launch()), RESTART_MS * this.restarts).unref();
  }

  private giveUp(message: string): void {
    this.hooks.warn(`Noli bridge: ${message}`);
    attempt(() => this.stop());
  }

  private async answer(sidecar: Sidecar, call: Call): Promise<void> {
    const outcome = await this.calls
      .run(call)
      .catch((error): Outcome => ({ status: "failed", message: describe(error) }));
    if ("target" in call.op) this.mirror.mark(call.op.target.id);
    attempt(() => this.sync());
    sidecar.send({ type: "reply", call: call.call, outcome });
  }

  private schedule(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    setImmediate(() => {
      this.scheduled = false;
      attempt(() => this.sync());
    });
  }

  private sync(): void {
    if (this.stopped) return;
    // omp changes the session some time before it says so.
    if (this.hooks.sessionId() !== this.adopted?.sessionId || this.hooks.root() !== this.adopted.root)
      this.adopt();
    const { changed, removed } = this.mirror.changes();
    if (changed.length + removed.length > 0) this.sidecar?.send({ type: "rows", changed, removed });
  }
}

async function within(milliseconds: number, work: Promise<unknown>): Promise<void> {
  const { promise: late, resolve } = Promise.withResolvers<void>();
  const timer = setTimeout(resolve, milliseconds);
  await Promise.race([work, late]).finally(() => clearTimeout(timer));
}
