-------------------------------- MODULE FGP --------------------------------
(***************************************************************************)
(* Fine-grained pipelining, with node loss, freeing, overwriting, messages *)
(* in flight and generations:                                              *)
(*                                                                         *)
(*     need   = dep(future) - in                                           *)
(*     future = (children.need \cap ALL) - out                             *)
(*                                                                         *)
(* The Python package beside this file has the same constants, variables,  *)
(* actions and invariants, and reaches the same number of states.          *)
(***************************************************************************)
EXTENDS Naturals, Sequences

CONSTANTS
    Graph,       \* a set of steps; there are some at the end of this module
    NodeCount,
    MaxCrashes,
    MaxFaults,   \* wrong values; with 0 the job runs without checks
    MaxReports,  \* in flight from one node
    SlowOrders   \* whether the scheduler's orders spend time in flight too

VARIABLES
    node,     \* what each node really has
    orders,   \* in flight to each node, FIFO
    reports,  \* in flight from each node, FIFO
    wire,     \* blocks in flight, in no order
    belief,   \* scheduler: the blocks that it takes each node to hold
    placed,   \* scheduler: each node's placements, as last reported
    owed,     \* scheduler: each node's steps whose check has no verdict yet
    doomed,   \* scheduler: the steps that it is about to condemn
    gen,      \* scheduler: each block's generation
    result,   \* "none", "right" or "wrong"
    crashes,
    faults,
    ran       \* history: the steps run so far, kept until the first failure

network   == <<orders, reports, wire>>
scheduler == <<belief, placed, owed, doomed, gen>>
history   == <<crashes, faults, ran>>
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

-----------------------------------------------------------------------------
(* The functions of madlinq.fgp. *)

RECURSIVE BackwardSlice(_, _, _)
BackwardSlice(v, future, partials) ==
    LET steps == (future \cap Own(v)) \ partials
    IN  IF steps = {} THEN {} ELSE steps \cup BackwardSlice(v, Reads(steps), partials)

RECURSIVE ForwardSlice(_)
ForwardSlice(S) ==
    LET more == {s \in Steps \ S : Info[s].reads \cap S # {}}
    IN  IF more = {} THEN S \cap Blocks ELSE ForwardSlice(S \cup more)

Dep(v, future, partials)       == Reads(BackwardSlice(v, future, partials)) \ Own(v)
Need(depFuture, in)            == depFuture \ in
Future(childrenNeed, all, out) == (childrenNeed \cap all) \ out
Freeable(out, childrenNeed)    == out \ childrenNeed
Overwritable(mine, othersNeed) == mine \ othersNeed
Accepts(generation, current)   == generation >= current

-----------------------------------------------------------------------------
(* What the scheduler derives from its belief. *)

Out        == UNION {belief[n] : n \in Nodes}
Placements == UNION {placed[n] : n \in Nodes}
Promised   == UNION {p.left : p \in Placements}
Declared   == Sinks \cup UNION {p.reads : p \in Placements}

Unplaced(v, need) == Future(need, All(v), Out) \ Promised
Wants(V, need)    == UNION {Dep(v, Unplaced(v, need), {}) : v \in V}

RECURSIVE Close(_)
Close(need) ==
    LET more == need \cup Wants(Vertices, need)
    IN  IF more = need THEN need ELSE Close(more)

Closed == Close(Declared)

-----------------------------------------------------------------------------
(* A node. A task is its side of a placement. Its news is what the next report will say. *)

NoNews == [blocks |-> {}, progress |-> {}, excused |-> FALSE]
Empty  == [up |-> TRUE, held |-> {}, tasks |-> {}, unchecked |-> {}, botched |-> {},
           news |-> NoNews]

Names(copies) == {c.block : c \in copies}
Current(c, t) == c.block \in DOMAIN t.id.gen /\ Accepts(c.gen, t.id.gen[c.block])
In(x, t)      == {c \in x.held : Current(c, t)}
ToRead(t)     == Dep(t.id.vertex, t.left, t.partials)
Asks(x, t)    == Need(ToRead(t), Names(In(x, t)))
Ready(x, t)   == {s \in BackwardSlice(t.id.vertex, t.left, t.partials) :
                     Info[s].reads \subseteq t.partials \cup (Names(In(x, t)) \ Own(t.id.vertex))}
Progress(t)   == [id |-> t.id, left |-> t.left, reads |-> ToRead(t)]

Drop(x, blocks) ==
    [x EXCEPT !.held = {c \in @ : c.block \notin blocks},
              !.news.blocks = @ \cup (blocks \cap Names(x.held))]

Store(x, copy) ==
    IF \E c \in x.held : c.block = copy.block /\ Accepts(c.gen, copy.gen) THEN x
    ELSE [x EXCEPT !.held = {c \in @ : c.block # copy.block} \cup {copy},
                   !.news.blocks = @ \cup {copy.block}]

\* Task t moves on. Partial results that it has no more use for go: the node decides that alone.
Advance(x, t) ==
    LET useful == t.left \cup Reads(BackwardSlice(t.id.vertex, t.left, t.partials))
        u      == [t EXCEPT !.partials = @ \cap useful, !.wrong = @ \cap useful]
    IN  [x EXCEPT !.tasks = {o \in @ : o.id # t.id} \cup (IF t.left = {} THEN {} ELSE {u}),
                  !.news.progress = {p \in @ : p.id # t.id} \cup {Progress(u)}]

Publish(x, t, b) ==
    Advance(Store(x, [block |-> b, gen |-> t.id.gen[b], good |-> b \notin t.wrong]),
            [t EXCEPT !.left = @ \ {b}])

\* A step that overwrites loses its input now, and gives its output only at Finish.
Compute(x, t, s, faulty) ==
    LET spoilt == t.wrong \cup (Names({c \in In(x, t) : ~c.good}) \ Own(t.id.vertex))
        bad    == faulty \/ Info[s].reads \cap spoilt # {}
        u      == [t EXCEPT !.partials = @ \cup {s}, !.wrong = IF bad THEN @ \cup {s} ELSE @]
        gone   == (Info[s].destroys \cap t.grant) \ ToRead(u)
        y      == [Drop(x, gone) EXCEPT !.unchecked = IF MaxFaults > 0 THEN @ \cup {s} ELSE @,
                                        !.botched = IF faulty THEN @ \cup {s} ELSE @]
    IN  IF s \in t.left /\ gone = {} THEN Publish(y, u, s) ELSE Advance(y, u)

Order(start, drop, condemn) == [start |-> start, drop |-> drop, condemn |-> condemn]
NoOrder == Order({}, {}, {})

\* A condemned block needs no check any more, and an aborted task no report.
Obeyed(x, o) ==
    [Drop(x, o.drop \cup o.condemn) EXCEPT
        !.tasks = {t \in @ : t.id.blocks \cap o.condemn = {}} \cup o.start,
        !.unchecked = @ \ o.condemn,
        !.botched = @ \ o.condemn,
        !.news.progress = {p \in @ : p.id.blocks \cap o.condemn = {}},
        !.news.excused = @ \/ x.unchecked \cap o.condemn # {}]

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
\* The scheduler condemns in the same turn as it hears the cause: nothing comes between.
Running   == result = "none" /\ doomed = {}
Untouched == crashes + faults = 0

\* A holder serves the very copy that the scheduler has heard of, or none. One that it has computed
\* since could spread before anybody knows that a check of it is owed.
Served(m) ==
    (belief[m] \ node[m].news.blocks) \ UNION {reports[m][i].blocks : i \in DOMAIN reports[m]}

Init ==
    /\ node = [n \in Nodes |-> Empty]
    /\ orders = [n \in Nodes |-> <<>>]
    /\ reports = [n \in Nodes |-> <<>>]
    /\ wire = {}
    /\ belief = [n \in Nodes |-> {}]
    /\ placed = [n \in Nodes |-> {}]
    /\ owed = [n \in Nodes |-> {}]
    /\ doomed = {}
    /\ gen = [b \in Blocks |-> 0]
    /\ result = "none"
    /\ crashes = 0
    /\ faults = 0
    /\ ran = {}

(* The scheduler's actions. *)

\* A vertex's unplaced future goes to any node, once it has something to read.
Place ==
    /\ Running
    /\ LET need == Closed IN \E v \in Vertices :
       LET blocks == Unplaced(v, need)
           mine   == Dep(v, blocks, {})
           others == Declared \cup Wants(Vertices \ {v}, need)
           id     == [vertex |-> v, blocks |-> blocks,
                      gen |-> [b \in Inputs(v) \cup All(v) |-> gen[b]]]
           task   == [id |-> id, left |-> blocks, partials |-> {}, wrong |-> {},
                      grant |-> Overwritable(mine, others)
                                    \cap UNION {Info[s].destroys : s \in Own(v)}]
       IN  /\ blocks # {}
           /\ mine # {} => mine \cap Out # {}
           /\ \E n \in Nodes :
                 /\ placed' = [placed EXCEPT ![n] = @ \cup {Progress(task)}]
                 /\ Tell([m \in Nodes |-> IF m = n THEN Order({task}, {}, {}) ELSE NoOrder])
    /\ UNCHANGED <<reports, wire, belief, owed, doomed, gen, result, history>>

\* Not fair: what nobody needs may stay as cache for any time.
Free ==
    /\ Running
    /\ LET spare == Freeable(Out, Closed)
       IN  /\ spare # {}
           /\ belief' = [n \in Nodes |-> belief[n] \ spare]
           /\ Tell([n \in Nodes |-> Order({}, belief[n] \cap spare, {})])
    /\ UNCHANGED <<reports, wire, placed, owed, doomed, gen, result, history>>

Receive(n) ==
    /\ Running
    /\ reports[n] # <<>>
    /\ LET r      == Head(reports[n])
           counts == Names({c \in r.held : Accepts(c.gen, gen[c.block])})
           moved  == {p.id : p \in r.progress}
           live   == {p.id : p \in placed[n]}
       IN  /\ belief' = [belief EXCEPT ![n] = (@ \ r.blocks) \cup counts]
           /\ placed' = [placed EXCEPT ![n] = {p \in @ : p.id \notin moved}
                            \cup {p \in r.progress : p.id \in live /\ p.left # {}}]
           /\ owed' = [owed EXCEPT ![n] = r.unchecked]
           /\ doomed' = r.failed
    /\ reports' = [reports EXCEPT ![n] = Tail(@)]
    /\ UNCHANGED <<node, orders, wire, gen, result, history>>

\* The scheduler learns of a crash, and the node is back, empty. One that stays away is one that
\* Place never picks again. Checks lost with the node count as failed: a wrong value may have
\* spread, and a check of its second computation would pass.
Notice(n) ==
    /\ Running
    /\ ~node[n].up
    /\ node' = [node EXCEPT ![n] = Empty]
    /\ reports' = [reports EXCEPT ![n] = <<>>]
    /\ belief' = [belief EXCEPT ![n] = {}]
    /\ placed' = [placed EXCEPT ![n] = {}]
    /\ owed' = [owed EXCEPT ![n] = {}]
    /\ doomed' = owed[n]
    /\ UNCHANGED <<orders, wire, gen, result, history>>

\* A placement that was to give any block of the slice is aborted whole.
Condemn ==
    /\ doomed # {}
    /\ LET slice == ForwardSlice(doomed)
       IN  /\ gen' = [b \in Blocks |-> IF b \in slice THEN gen[b] + 1 ELSE gen[b]]
           /\ belief' = [n \in Nodes |-> belief[n] \ slice]
           /\ placed' = [n \in Nodes |-> {p \in placed[n] : p.id.blocks \cap slice = {}}]
           /\ Tell([n \in Nodes |-> Order({}, {}, slice)])
    /\ doomed' = {}
    /\ UNCHANGED <<reports, wire, owed, result, history>>

\* The client reads the sinks from their holders, once no verdict is outstanding.
Deliver ==
    /\ Running
    /\ \A n \in Nodes : owed[n] = {}
    /\ LET copies == UNION {{c \in node[n].held : /\ c.block \in Sinks \cap Served(n)
                                                  /\ Accepts(c.gen, gen[c.block])} : n \in Nodes}
       IN  /\ Names(copies) = Sinks
           /\ result' = IF \A c \in copies : c.good THEN "right" ELSE "wrong"
    /\ UNCHANGED <<node, network, scheduler, history>>

(* A node's actions. *)

Obey(n) ==
    /\ Running
    /\ orders[n] # <<>>
    /\ node' = [node EXCEPT ![n] = Obeyed(@, Head(orders[n]))]
    /\ orders' = [orders EXCEPT ![n] = Tail(@)]
    /\ UNCHANGED <<reports, wire, scheduler, result, history>>

\* Node n asks a holder that the scheduler names, and the copy sets off.
Fetch(n) ==
    /\ Running
    /\ \E t \in node[n].tasks, m \in Nodes \ {n} : \E c \in In(node[m], t) :
          /\ c.block \in Asks(node[n], t) \cap Served(m)
          /\ ~\E w \in wire : w.to = n /\ w.copy.block = c.block /\ Current(w.copy, t)
          /\ wire' = wire \cup {[to |-> n, copy |-> c]}
    /\ UNCHANGED <<node, orders, reports, scheduler, result, history>>

Land(n) ==
    /\ Running
    /\ \E w \in wire :
          /\ w.to = n
          /\ wire' = wire \ {w}
          /\ node' = [node EXCEPT ![n] = Store(@, w.copy)]
    /\ UNCHANGED <<orders, reports, scheduler, result, history>>

Run(n) ==
    /\ Running
    /\ \E t \in node[n].tasks : \E s \in Ready(node[n], t) :
          /\ node' = [node EXCEPT ![n] = Compute(@, t, s, FALSE)]
          /\ ran' = IF Untouched THEN ran \cup {s} ELSE ran
    /\ UNCHANGED <<network, scheduler, result, crashes, faults>>

Finish(n) ==
    /\ Running
    /\ \E t \in node[n].tasks : \E b \in t.left \cap t.partials :
          node' = [node EXCEPT ![n] = Publish(@, t, b)]
    /\ UNCHANGED <<network, scheduler, result, history>>

\* Node n, now in state x, sends a snapshot. Blocks in the news that are not held are gone.
Send(n, x, failed) ==
    /\ Len(reports[n]) < MaxReports
    /\ reports' = [reports EXCEPT ![n] = Append(@,
           [blocks |-> x.news.blocks, held |-> {c \in x.held : c.block \in x.news.blocks},
            progress |-> x.news.progress, unchecked |-> x.unchecked, failed |-> failed])]
    /\ node' = [node EXCEPT ![n] = [x EXCEPT !.news = NoNews]]
    /\ UNCHANGED <<orders, wire, scheduler, result, history>>

Report(n) ==
    /\ Running
    /\ node[n].news # NoNews
    /\ Send(n, node[n], {})

\* A check fails the step that went wrong, not those that faithfully used its value.
Check(n) ==
    /\ Running
    /\ node[n].unchecked # {}
    /\ Send(n, [node[n] EXCEPT !.unchecked = {}, !.botched = {}], node[n].botched)

(* Failures. *)

Miscompute(n) ==
    /\ Running
    /\ faults < MaxFaults
    /\ \E t \in node[n].tasks : \E s \in Ready(node[n], t) :
          node' = [node EXCEPT ![n] = Compute(@, t, s, TRUE)]
    /\ faults' = faults + 1
    /\ ran' = {}
    /\ UNCHANGED <<network, scheduler, result, crashes>>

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
    /\ UNCHANGED <<reports, scheduler, result, faults>>

Next ==
    \/ Place \/ Free \/ Condemn \/ Deliver
    \/ \E n \in Nodes :
          \/ Receive(n) \/ Notice(n) \/ Obey(n) \/ Fetch(n) \/ Land(n) \/ Run(n) \/ Finish(n)
          \/ Check(n) \/ Report(n) \/ Miscompute(n) \/ Crash(n)

Fairness ==
    /\ WF_vars(Place) /\ WF_vars(Condemn) /\ WF_vars(Deliver)
    /\ \A n \in Nodes :
          /\ WF_vars(Receive(n)) /\ WF_vars(Notice(n)) /\ WF_vars(Obey(n))
          /\ WF_vars(Fetch(n)) /\ WF_vars(Land(n)) /\ WF_vars(Run(n))
          /\ WF_vars(Finish(n)) /\ WF_vars(Check(n)) /\ WF_vars(Report(n))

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
                               /\ ~\E c \in node[n].held : c.block = b /\ c.gen >= t.id.gen[b]}

FutureEquation == Future(Closed, Blocks, Out) = {b \in Blocks : Lacking(b)}

\* A step runs only for a block that its placement has left. After a failure that block may turn
\* up elsewhere, or cease to be wanted, while the placement goes on; until then it is lacking.
NoStepOutsideFuture ==
    \A n \in Nodes : \A t \in node[n].tasks : \A s \in Ready(node[n], t) :
        \E b \in t.left \cap t.id.blocks :
            /\ s = b \/ Feeds(s, b, t.partials)
            /\ Untouched => Lacking(b)

\* Freeing and overwriting cost no work: only a failure makes a step run twice.
NoRedoWithoutFailure == \A n \in Nodes : \A t \in node[n].tasks : Ready(node[n], t) \cap ran = {}

NoWrongResult == result # "wrong"

Termination == <>(result # "none")

-----------------------------------------------------------------------------
(* Graphs. A step's arguments: its name, vertex and role, what it reads, and what it may *)
(* overwrite. A sink is a block of the result; a partial result never leaves its task.   *)

Step(name, vertex, role, reads, destroys) ==
    [name |-> name, vertex |-> vertex, role |-> role, reads |-> reads, destroys |-> destroys]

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
