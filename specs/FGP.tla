-------------------------------- MODULE FGP --------------------------------
(***************************************************************************)
(* Fine-grained pipelining, with node loss, freeing, overwriting, messages *)
(* in flight, step checks, audits and generations:                         *)
(*                                                                         *)
(*     need   = dep(future) - in                                           *)
(*     future = (children.need \cap ALL) - out                             *)
(*                                                                         *)
(* The Python package beside this file has the same constants, variables,  *)
(* actions and invariants, and reaches the same number of states.          *)
(***************************************************************************)
EXTENDS FiniteSets, Naturals, Sequences

CONSTANTS
    Graph,       \* a set of steps; there are some at the end of this module
    NodeCount,
    MaxCrashes,
    MaxFaults,   \* wrong values
    MaxFaulty,   \* nodes that give any
    Audited,     \* the vertices that have no check of their own
    MaxReports,  \* in flight from one node
    SlowOrders   \* whether the scheduler's orders spend time in flight too

VARIABLES
    node,     \* what each node really has
    orders,   \* in flight to each node, FIFO
    reports,  \* in flight from each node, FIFO
    wire,     \* blocks in flight, in no order
    belief,   \* scheduler: the blocks that it takes each node to hold
    placed,   \* scheduler: each node's placements, as last reported
    audits,   \* scheduler: those that have had no verdict
    cases,    \* scheduler: each vertex's runs, while they disagree
    blamed,   \* scheduler: the nodes that it distrusts
    gen,      \* scheduler: each block's generation
    result,   \* "none", "right", "wrong" or "failed"
    crashes,
    faults,
    erred,    \* history: the nodes that have given a wrong value
    ran       \* history: the steps run so far, kept until the first failure

network   == <<orders, reports, wire>>
scheduler == <<belief, placed, audits, cases, blamed, gen>>
history   == <<crashes, faults, erred, ran>>
vars      == <<node, network, scheduler, result, history>>

-----------------------------------------------------------------------------
(* The graph. A step writes one value, and shares its name with it. *)

Nodes     == 1..NodeCount
Steps     == {s.name : s \in Graph}
Info      == [name \in Steps |-> CHOOSE s \in Graph : s.name = name]
Vertices  == {s.vertex : s \in Graph}
Blocks    == {s \in Steps : Info[s].role # "partial"}
Sinks     == {s \in Steps : Info[s].role = "sink"}
Own(v)    == {s \in Steps : Info[s].vertex = v}
All(v)    == Own(v) \cap Blocks
Reads(S)  == UNION {Info[s].reads : s \in S}
Inputs(v) == Reads(Own(v)) \ Own(v)

IsAudited(v) == v \in Audited /\ NodeCount > 1

-----------------------------------------------------------------------------
(* The functions of madlinq.fgp. *)

RECURSIVE BackwardSlice(_, _, _)
BackwardSlice(v, future, partials) ==
    LET steps == (future \cap Own(v)) \ partials
    IN  IF steps = {} THEN {} ELSE steps \cup BackwardSlice(v, Reads(steps), partials)

RECURSIVE Condemned(_)
Condemned(S) ==
    LET more == {s \in Steps \ S : Info[s].reads \cap S # {}}
    IN  IF more = {} THEN S \cap Blocks ELSE Condemned(S \cup more)

Dep(v, future, partials)       == Reads(BackwardSlice(v, future, partials)) \ Own(v)
Need(depFuture, in)            == depFuture \ in
Future(childrenNeed, all, out) == (childrenNeed \cap all) \ out
Freeable(out, childrenNeed)    == out \ childrenNeed
Overwritable(mine, othersNeed) == mine \ othersNeed
Accepts(generation, current)   == generation = current
Unvouched(blocks)              == blocks

Unplaced(v, need, out, promised) == Future(need, All(v), out) \ promised
Wants(V, need, out, promised)    == UNION {Dep(v, Unplaced(v, need, out, promised), {}) : v \in V}

RECURSIVE Close(_, _, _)
Close(need, out, promised) ==
    LET more == need \cup Wants(Vertices, need, out, promised)
    IN  IF more = need THEN need ELSE Close(more, out, promised)

\* Whether run i has the majority. Support is counted in trusted nodes, and a result that never
\* repeated has none. One node's word prevails only over nodes that are discredited.
Prevails(runs, i, distrusted) ==
    LET Alike(j)   == {k \in DOMAIN runs : runs[k].sketch = runs[j].sketch}
        Backers(j) == {runs[k].node : k \in Alike(j)}
        Support(j) == IF Alike(j) = {j} THEN 0 ELSE 1 + Cardinality(Backers(j) \ distrusted)
        Discredited(j) == \/ runs[j].node \in distrusted
                          \/ \E k \in DOMAIN runs \ Alike(j) : runs[k].node = runs[j].node
    IN  /\ Support(i) > 0
        /\ \A j \in DOMAIN runs \ Alike(i) : /\ Support(j) < Support(i)
                                             /\ Cardinality(Backers(i)) > 1 \/ Discredited(j)

\* The last run is the replica's.
Verdict(runs, count, distrusted) ==
    IF Prevails(runs, Len(runs) - 1, distrusted) THEN "stands"
    ELSE IF count > 3 THEN "bug" ELSE "again"

-----------------------------------------------------------------------------
(* What the scheduler derives from its belief. A replica reads, but promises nothing. *)

Out        == UNION {belief[n] : n \in Nodes}
Placements == UNION {placed[n] : n \in Nodes}
Primaries  == {p \in Placements : ~p.replica}
Promised   == UNION {p.left : p \in Primaries}
Declared   == Sinks \cup UNION {p.reads : p \in Placements}
Closed     == Close(Declared, Out, Promised)

Unwanted(need) == {p \in Primaries : p.left \cap Future(need, Blocks, Out) = {}}

Ripe == {a \in audits : Cardinality(a.runs) = 2}
Lost == {a \in audits : \E n \in {a.primary, a.auditor} \ {r.node : r \in a.runs} :
                            \A p \in placed[n] : p.id # a.id}

NoCase == [blocks |-> {}, runs |-> <<>>, count |-> 0]

-----------------------------------------------------------------------------
(* A node. A task is its side of a placement. Its news is what the next report will say.      *)
(* A value's flaws are the <<step, node>> pairs that misled it. The protocol never looks at   *)
(* them: it only finds whether two runs have the same, as the product does by their sketches. *)

NoNews == [keys |-> {}, progress |-> {}]
Empty  == [up |-> TRUE, held |-> {}, tasks |-> {}, news |-> NoNews]

KeysOf(blocks, g) == {[block |-> b, gen |-> g[b]] : b \in blocks}
Keys(copies)      == {c.key : c \in copies}
Names(keys)       == {k.block : k \in keys}

In(x, t)    == {c \in x.held : c.key \in KeysOf(Inputs(t.id.vertex), t.id.gen)}
ToRead(t)   == Dep(t.id.vertex, t.left, t.partials)
Asks(x, t)  == Need(ToRead(t), Names(Keys(In(x, t))))
Wanted(x)   == UNION {KeysOf(Asks(x, t), t.id.gen) : t \in x.tasks}
Ready(x, t) == {s \in BackwardSlice(t.id.vertex, t.left, t.partials) :
                   Info[s].reads \subseteq t.partials \cup Names(Keys(In(x, t)))}

Progress(t) ==
    [id |-> t.id, replica |-> t.replica, left |-> t.left, reads |-> ToRead(t), failed |-> FALSE,
     sketch |-> IF IsAudited(t.id.vertex) /\ t.left = {}
                THEN UNION {t.flaws[b] : b \in t.id.blocks} ELSE {}]

Drop(x, keys) ==
    [x EXCEPT !.held = {c \in @ : c.key \notin keys}, !.news.keys = @ \cup (keys \cap Keys(x.held))]

Store(x, copy) ==
    [x EXCEPT !.held = IF copy.key \in Keys(@) THEN @ ELSE @ \cup {copy},
              !.news.keys = @ \cup {copy.key}]

Without(x, ids) ==
    [x EXCEPT !.tasks = {t \in @ : t.id \notin ids}, !.news.progress = {p \in @ : p.id \notin ids}]

Note(x, p, tasks) ==
    [Without(x, {p.id}) EXCEPT !.tasks = @ \cup tasks, !.news.progress = @ \cup {p}]

\* Task t moves on. Partial results that it has no more use for go: the node decides that alone.
Advance(x, t) ==
    LET useful == t.left \cup Reads(BackwardSlice(t.id.vertex, t.left, t.partials))
        u      == [t EXCEPT !.partials = @ \cap useful,
                            !.flaws = [s \in DOMAIN @ |->
                                          IF s \in useful \cup t.id.blocks THEN @[s] ELSE {}]]
    IN  Note(x, Progress(u), IF t.left = {} THEN {} ELSE {u})

\* A primary's block is let out at once, long before its audit has a verdict.
Publish(x, t, b) ==
    LET copy == [key |-> [block |-> b, gen |-> t.id.gen[b]], flaws |-> t.flaws[b]]
    IN  Advance(IF t.replica THEN x ELSE Store(x, copy), [t EXCEPT !.left = @ \ {b}])

\* The granted inputs that step s destroys, since nothing on the node will read them after it.
Taken(x, t, s) ==
    LET after == (x.tasks \ {t}) \cup {[t EXCEPT !.partials = @ \cup {s}]}
    IN  KeysOf(Info[s].destroys \cap t.grant, t.id.gen)
            \ UNION {KeysOf(ToRead(u), u.id.gen) : u \in after}

\* A step that overwrites loses its input now, and gives its output only at Finish.
Compute(x, t, s, mistake) ==
    LET made  == mistake \cup UNION {t.flaws[r] : r \in Info[s].reads \cap Own(t.id.vertex)}
                         \cup UNION {c.flaws : c \in {c \in In(x, t) : c.key.block \in Info[s].reads}}
        u     == [t EXCEPT !.partials = @ \cup {s}, !.flaws[s] = made]
        taken == Taken(x, t, s)
    IN  IF s \in t.left /\ taken = {} THEN Publish(x, u, s) ELSE Advance(Drop(x, taken), u)

Order(start, abort, drop) == [start |-> start, abort |-> abort, drop |-> drop]
NoOrder == Order({}, {}, {})

Obeyed(x, o) == [Drop(Without(x, o.abort), o.drop) EXCEPT !.tasks = @ \cup o.start]

\* Give each node n the order told[n]. A dead node hears nothing.
Tell(told) ==
    LET Hears(n) == node[n].up /\ told[n] # NoOrder
    IN  IF SlowOrders
        THEN /\ orders' = [n \in Nodes |->
                              IF Hears(n) THEN Append(orders[n], told[n]) ELSE orders[n]]
             /\ UNCHANGED node
        ELSE /\ node' = [n \in Nodes |-> IF Hears(n) THEN Obeyed(node[n], told[n]) ELSE node[n]]
             /\ UNCHANGED orders

-----------------------------------------------------------------------------
\* The scheduler judges an audit as soon as it has both runs. It may read more of its mail before
\* it abandons one, but it decides nothing else.
Awake     == result = "none" /\ Ripe = {}
Running   == Awake /\ Lost = {}
Untouched == crashes + faults = 0

Init ==
    /\ node = [n \in Nodes |-> Empty]
    /\ orders = [n \in Nodes |-> <<>>]
    /\ reports = [n \in Nodes |-> <<>>]
    /\ wire = {}
    /\ belief = [n \in Nodes |-> {}]
    /\ placed = [n \in Nodes |-> {}]
    /\ audits = {}
    /\ cases = [v \in Vertices |-> NoCase]
    /\ blamed = {}
    /\ gen = [b \in Blocks |-> 0]
    /\ result = "none"
    /\ crashes = 0
    /\ faults = 0
    /\ erred = {}
    /\ ran = {}

(* The scheduler's actions. *)

\* The product never uses an attempt's number again. The model does, once no trace of it is left.
IdsInUse ==
    LET Ids(S) == {e.id : e \in S}
        Of(n)  == Ids(placed[n]) \cup Ids(node[n].tasks) \cup Ids(node[n].news.progress)
                  \cup UNION {Ids(reports[n][i].progress) : i \in DOMAIN reports[n]}
                  \cup UNION {Ids(orders[n][i].start) \cup orders[n][i].abort :
                                 i \in DOMAIN orders[n]}
    IN  Ids(audits) \cup UNION {Of(n) : n \in Nodes}

RECURSIVE Fresh(_)
Fresh(id) == IF id \in IdsInUse THEN Fresh([id EXCEPT !.attempt = @ + 1]) ELSE id

\* A vertex's unplaced future goes to any node, once it has something to read. If the vertex is
\* audited, a replica goes to any other, and the audit is on record before either can run.
Place ==
    /\ Running
    /\ LET need == Closed IN Unwanted(need) = {} /\ \E v \in Vertices :
       LET blocks == Unplaced(v, need, Out, Promised)
           mine   == Dep(v, blocks, {})
           others == Declared \cup Wants(Vertices \ {v}, need, Out, Promised)
                              \cup (IF IsAudited(v) THEN mine ELSE {})
           id     == Fresh([vertex |-> v, blocks |-> blocks, attempt |-> 0,
                            gen |-> [b \in Inputs(v) \cup All(v) |-> gen[b]]])
           Task(replica) ==
               [id |-> id, replica |-> replica, left |-> blocks, partials |-> {},
                flaws |-> [s \in Own(v) |-> {}],
                grant |-> Overwritable(mine, others) \cap UNION {Info[s].destroys : s \in Own(v)}]
       IN  /\ blocks # {}
           /\ mine # {} => mine \cap Out # {}
           /\ \E n \in Nodes : \E m \in (IF IsAudited(v) THEN Nodes \ {n} ELSE {n}) :
              LET Start(k) == IF k \in {n, m} THEN {Task(k # n)} ELSE {}
              IN  /\ placed' = [k \in Nodes |-> placed[k] \cup {Progress(t) : t \in Start(k)}]
                  /\ audits' = IF m = n THEN audits ELSE
                         audits \cup {[id |-> id, primary |-> n, auditor |-> m, runs |-> {}]}
                  /\ Tell([k \in Nodes |-> Order(Start(k), {}, {})])
    /\ UNCHANGED <<reports, wire, belief, cases, blamed, gen, result, history>>

\* End some placements, and have the known copies of some blocks dropped.
Withdraw(stopped, blocks) ==
    /\ placed' = [n \in Nodes |-> placed[n] \ stopped]
    /\ belief' = [n \in Nodes |-> belief[n] \ blocks]
    /\ Tell([n \in Nodes |-> Order({}, {p.id : p \in placed[n] \cap stopped},
                                   KeysOf(belief[n] \cap blocks, gen))])

\* Not fair: what nobody needs may stay as cache for any time.
Free ==
    /\ Running
    /\ LET need  == Closed
           spare == Freeable(Out, need)
       IN  spare # {} /\ Unwanted(need) = {} /\ Withdraw({}, spare)
    /\ UNCHANGED <<reports, wire, audits, cases, blamed, gen, result, history>>

Abort ==
    /\ Running
    /\ \E p \in Unwanted(Closed) : Withdraw({p}, {})
    /\ UNCHANGED <<reports, wire, audits, cases, blamed, gen, result, history>>

\* A copy of another generation does not count, and its holder is told to drop it.
Receive(n) ==
    /\ Awake
    /\ reports[n] # <<>>
    /\ LET r       == Head(reports[n])
           current == {k \in r.held \cup r.gone : Accepts(k.gen, gen[k.block])}
           moved   == {p \in r.progress : \E q \in placed[n] : q.id = p.id}
           Runs(a) == {[node |-> n, sketch |-> p.sketch] :
                          p \in {p \in moved : p.id = a.id /\ p.left = {} /\ ~p.failed}}
       IN  /\ belief' = [belief EXCEPT ![n] = (@ \ Names(r.gone \cap current))
                                                  \cup Names(r.held \cap current)]
           /\ placed' = [placed EXCEPT ![n] = {q \in @ : \A p \in moved : q.id # p.id}
                                                  \cup {p \in moved : p.left # {}}]
           /\ audits' = {[a EXCEPT !.runs = @ \cup Runs(a)] : a \in audits}
           /\ blamed' = IF \E p \in moved : p.failed THEN blamed \cup {n} ELSE blamed
           /\ Tell([m \in Nodes |-> IF m = n THEN Order({}, {}, r.held \ current) ELSE NoOrder])
    /\ reports' = [reports EXCEPT ![n] = Tail(@)]
    /\ UNCHANGED <<wire, cases, gen, result, history>>

\* The scheduler learns of a crash, and the node is back, empty. One that stays away is one that
\* Place never picks again.
Notice(n) ==
    /\ Awake
    /\ ~node[n].up
    /\ node' = [node EXCEPT ![n] = Empty]
    /\ reports' = [reports EXCEPT ![n] = <<>>]
    /\ belief' = [belief EXCEPT ![n] = {}]
    /\ placed' = [placed EXCEPT ![n] = {}]
    /\ UNCHANGED <<orders, wire, audits, cases, blamed, gen, result, history>>

\* Close audit a, and condemn some blocks with all that came of them. Whatever makes or reads any
\* is aborted, so its audit is lost. A vertex that will get other inputs starts its case afresh.
Condemn(a, wrong, known) ==
    LET slice == Condemned(wrong)
        hit   == {Info[b].vertex : b \in slice}
    IN  /\ Withdraw({p \in Placements : \/ p.id.vertex \in hit \/ p.reads \cap slice # {}
                                        \/ p.id = a.id /\ p.replica}, slice)
        /\ audits' = {IF o.id.vertex \in hit THEN [o EXCEPT !.runs = {}] ELSE o :
                         o \in audits \ {a}}
        /\ cases' = [v \in Vertices |-> IF Inputs(v) \cap slice # {} THEN NoCase ELSE known[v]]
        /\ gen' = [b \in Blocks |-> IF b \in slice THEN gen[b] + 1 ELSE gen[b]]

Judge ==
    /\ result = "none"
    /\ \E a \in Ripe :
       LET v       == a.id.vertex
           Of(n)   == CHOOSE r \in a.runs : r.node = n
           runs    == (IF cases[v].blocks = a.id.blocks THEN cases[v].runs ELSE <<>>)
                          \o <<Of(a.primary), Of(a.auditor)>>
           case    == [blocks |-> a.id.blocks, runs |-> runs, count |-> cases[v].count + 1]
           verdict == Verdict(runs, case.count, blamed)
           wrong   == {i \in DOMAIN runs : runs[i].sketch # Of(a.primary).sketch}
       IN  /\ IF verdict = "again" THEN Condemn(a, All(v), [cases EXCEPT ![v] = case])
                                   ELSE Condemn(a, {}, [cases EXCEPT ![v] = NoCase])
           /\ blamed' = blamed \cup (IF verdict = "stands" THEN {runs[i].node : i \in wrong} ELSE {})
           /\ result' = IF verdict = "bug" THEN "failed" ELSE "none"
    /\ UNCHANGED <<reports, wire, history>>

\* One side of an audit has crashed, failed a step or been aborted. What the primary made may be
\* wrong and may have spread, reported or not.
Abandon ==
    /\ Awake
    /\ \E a \in Lost : Condemn(a, Unvouched(a.id.blocks), cases)
    /\ UNCHANGED <<reports, wire, blamed, result, history>>

\* The client reads the sinks from their holders, once no audit is open.
Deliver ==
    /\ Running
    /\ audits = {}
    /\ LET copies == UNION {{c \in node[n].held : /\ c.key.block \in Sinks \cap belief[n]
                                                  /\ Accepts(c.key.gen, gen[c.key.block])} :
                               n \in Nodes}
       IN  /\ Names(Keys(copies)) = Sinks
           /\ result' = IF \A c \in copies : c.flaws = {} THEN "right" ELSE "wrong"
    /\ UNCHANGED <<node, network, scheduler, history>>

(* A node's actions. *)

Obey(n) ==
    /\ Running
    /\ orders[n] # <<>>
    /\ node' = [node EXCEPT ![n] = Obeyed(@, Head(orders[n]))]
    /\ orders' = [orders EXCEPT ![n] = Tail(@)]
    /\ UNCHANGED <<reports, wire, scheduler, result, history>>

\* Node n asks a holder that the scheduler names. That serves whatever it has under the key, which
\* may be a later copy than the one that it reported.
Fetch(n) ==
    /\ Running
    /\ \E m \in Nodes \ {n} : \E c \in node[m].held :
          /\ c.key.block \in belief[m]
          /\ c.key \in Wanted(node[n])
          /\ ~\E w \in wire : w.to = n /\ w.copy.key = c.key
          /\ wire' = wire \cup {[to |-> n, copy |-> c]}
    /\ UNCHANGED <<node, orders, reports, scheduler, result, history>>

Land(n) ==
    /\ Running
    /\ \E w \in wire :
          /\ w.to = n
          /\ wire' = wire \ {w}
          /\ node' = [node EXCEPT ![n] = IF w.copy.key \in Wanted(@) THEN Store(@, w.copy) ELSE @]
    /\ UNCHANGED <<orders, reports, scheduler, result, history>>

\* A step, with its check.
Run(n) ==
    /\ Running
    /\ \E t \in node[n].tasks : \E s \in Ready(node[n], t) :
          /\ node' = [node EXCEPT ![n] = Compute(@, t, s, {})]
          /\ ran' = IF Untouched /\ ~t.replica THEN ran \cup {s} ELSE ran
    /\ UNCHANGED <<network, scheduler, result, crashes, faults, erred>>

Finish(n) ==
    /\ Running
    /\ \E t \in node[n].tasks : \E b \in t.left \cap t.partials :
          node' = [node EXCEPT ![n] = Publish(@, t, b)]
    /\ UNCHANGED <<network, scheduler, result, history>>

\* A report describes the node at one moment.
Report(n) ==
    /\ Running
    /\ node[n].news # NoNews
    /\ Len(reports[n]) < MaxReports
    /\ LET news == node[n].news
           held == news.keys \cap Keys(node[n].held)
       IN  reports' = [reports EXCEPT ![n] = Append(@,
               [held |-> held, gone |-> news.keys \ held, progress |-> news.progress])]
    /\ node' = [node EXCEPT ![n].news = NoNews]
    /\ UNCHANGED <<orders, wire, scheduler, result, history>>

(* Failures. *)

Errs(n) ==
    /\ Running
    /\ faults < MaxFaults
    /\ Cardinality(erred \cup {n}) <= MaxFaulty
    /\ faults' = faults + 1
    /\ erred' = erred \cup {n}
    /\ ran' = {}
    /\ UNCHANGED <<network, scheduler, result, crashes>>

\* A step fails its check, so its value is never let out. Its task ends; what it overwrote is gone.
Slip(n) ==
    /\ Errs(n)
    /\ \E t \in node[n].tasks : \E s \in Ready(node[n], t) :
          LET p == [Progress(t) EXCEPT !.left = {}, !.reads = {}, !.failed = TRUE]
          IN  node' = [node EXCEPT ![n] = Note(Drop(@, Taken(@, t, s)), p, {})]

\* A step that is checked by running it again repeats its mistake, so only its audit can tell.
Mislead(n) ==
    /\ Errs(n)
    /\ \E t \in node[n].tasks : \E s \in Ready(node[n], t) :
          /\ IsAudited(t.id.vertex)
          /\ node' = [node EXCEPT ![n] = Compute(@, t, s, {<<s, n>>})]

\* What the node has already sent stays in flight.
Crash(n) ==
    /\ Running
    /\ crashes < MaxCrashes
    /\ node[n].up
    /\ node' = [node EXCEPT ![n] = [Empty EXCEPT !.up = FALSE]]
    /\ orders' = [orders EXCEPT ![n] = <<>>]
    /\ wire' = {w \in wire : w.to # n}
    /\ crashes' = crashes + 1
    /\ ran' = {}
    /\ UNCHANGED <<reports, scheduler, result, faults, erred>>

Next ==
    \/ Place \/ Free \/ Abort \/ Judge \/ Abandon \/ Deliver
    \/ \E n \in Nodes :
          \/ Receive(n) \/ Notice(n) \/ Obey(n) \/ Fetch(n) \/ Land(n) \/ Run(n) \/ Finish(n)
          \/ Report(n) \/ Slip(n) \/ Mislead(n) \/ Crash(n)

Fairness ==
    /\ WF_vars(Place) /\ WF_vars(Abort) /\ WF_vars(Judge) /\ WF_vars(Abandon) /\ WF_vars(Deliver)
    /\ \A n \in Nodes :
          /\ WF_vars(Receive(n)) /\ WF_vars(Notice(n)) /\ WF_vars(Obey(n))
          /\ WF_vars(Fetch(n)) /\ WF_vars(Land(n)) /\ WF_vars(Run(n))
          /\ WF_vars(Finish(n)) /\ WF_vars(Report(n))

Spec == Init /\ [][Next]_vars /\ Fairness

-----------------------------------------------------------------------------
(* The properties. They say what is right by paths in the graph, not by the functions above. *)

\* Whether value a is read on the way to step s, within s's vertex and short of what is known.
RECURSIVE Feeds(_, _, _)
Feeds(a, s, known) ==
    /\ s \notin known
    /\ \E r \in Info[s].reads : r = a \/ (Info[r].vertex = Info[s].vertex /\ Feeds(a, r, known))

\* Whether block b is nowhere, as far as the scheduler knows, and somebody will read it.
RECURSIVE Lacking(_)
Lacking(b) ==
    /\ b \notin Out
    /\ \/ b \in Declared
       \/ \E c \in (Blocks \ Promised) \ Own(Info[b].vertex) : Feeds(b, c, {}) /\ Lacking(c)

NeedEquation ==
    \A n \in Nodes : \A t \in node[n].tasks :
        Asks(node[n], t) = {b \in Inputs(t.id.vertex) :
                               /\ \E s \in t.left : Feeds(b, s, t.partials)
                               /\ [block |-> b, gen |-> t.id.gen[b]] \notin Keys(node[n].held)}

FutureEquation == Future(Closed, Blocks, Out) = {b \in Blocks : Lacking(b)}

\* A step runs only for a block that its placement has left. After a failure that block may turn
\* up elsewhere, or cease to be wanted, while the placement goes on; until then it is lacking.
NoStepOutsideFuture ==
    \A n \in Nodes : \A t \in node[n].tasks : \A s \in Ready(node[n], t) :
        \E b \in t.left \cap t.id.blocks :
            /\ s = b \/ Feeds(s, b, t.partials)
            /\ Untouched /\ ~t.replica => Lacking(b)

\* Freeing and overwriting cost no work: only a failure or an audit makes a step run twice.
NoRedoWithoutFailure ==
    \A n \in Nodes : \A t \in node[n].tasks : t.replica \/ Ready(node[n], t) \cap ran = {}

NoWrongResult == result # "wrong"

NoInnocentBlamed == blamed \subseteq erred

NoFalseAlarm == result = "failed" => faults > 3

\* Condemning aborts attempts, which loses audits, which condemns. That must die down.
NoEndlessCondemning == \A b \in Blocks : gen[b] <= 2 * Cardinality(Vertices) * (crashes + faults)

Termination == <>(result # "none")

-----------------------------------------------------------------------------
(* Graphs. A step's arguments: its name, vertex and role, what it reads, and what it may *)
(* overwrite. A sink is a block of the result; a partial result never leaves its task.   *)

Step(name, vertex, role, reads, destroys) ==
    [name |-> name, vertex |-> vertex, role |-> role, reads |-> reads, destroys |-> destroys]

One == {
    Step("a", "A", "sink", {}, {})}

Pair == {
    Step("a", "A", "block", {}, {}),
    Step("b", "B", "sink", {"a"}, {"a"})}

Chain == {
    Step("a", "A", "block", {}, {}),
    Step("b", "B", "block", {"a"}, {"a"}),
    Step("c", "C", "sink", {"b"}, {})}

Fold == {
    Step("a1", "A", "block", {}, {}),
    Step("a2", "A", "block", {}, {}),
    Step("p", "B", "partial", {"a1"}, {"a1"}),
    Step("b", "B", "sink", {"p", "a2"}, {})}

Diamond == {
    Step("a", "A", "block", {}, {}),
    Step("b", "B", "block", {"a"}, {"a"}),
    Step("c", "C", "block", {"a"}, {"a"}),
    Step("d", "D", "sink", {"b", "c"}, {})}

Cholesky == {
    Step("l11", "Potrf1", "sink", {}, {}),
    Step("l21", "Trsm", "sink", {"l11"}, {}),
    Step("s22", "Syrk", "block", {"l21"}, {}),
    Step("l22", "Potrf2", "sink", {"s22"}, {"s22"})}

Potrf == {
    Step("a11", "Read", "block", {}, {}),
    Step("a21", "Read", "block", {}, {}),
    Step("a22", "Read", "block", {}, {}),
    Step("l11", "Potrf", "sink", {"a11"}, {"a11"}),
    Step("l21", "Potrf", "sink", {"l11", "a21"}, {"a21"}),
    Step("s22", "Potrf", "partial", {"l21", "a22"}, {"a22"}),
    Step("l22", "Potrf", "sink", {"s22"}, {})}
=============================================================================
