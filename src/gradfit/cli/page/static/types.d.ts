/** What the server sends. Each key of a specification is the option of `gradfit fit` with that name. */
type Spec = Partial<
  Record<"model" | "sheet" | "sigma" | "loss" | "group" | "trials" | "sigma_x", string | null> &
    Record<"x" | "y" | "where" | "range" | "exclude" | "omit" | Constraint, string[] | null>
> & { table?: number | null; relative_sigma?: boolean };
type Constraint = "fix" | "bound" | "tie" | "share" | "prior" | "start";
type Edit = { do: string; [how: string]: unknown };
type Step = { file: number; spec: Spec | null; rivals?: Rival[] };
type Rival = { model: string; behind: number | null };
type View = { range?: number[]; band?: string; log_x?: boolean; log_y?: boolean };
type Problem = {
  message: string;
  choices?: Record<string, Spec>;
  step?: Step;
  edit?: Edit;
  isRead?: boolean;
};
type Options = Record<"shapes" | "backgrounds" | "losses", string[]> &
  Record<"models" | "colours", Record<string, string>>;
type Column = {
  key: string;
  label: string;
  isText: boolean;
  levels: string[];
  cells: string[];
  doubt: string;
};
type Sheet = { sheets: string[]; sheet: string; tables: string[]; columns: Column[]; length: number };
type Listing = { title: string; header: string[]; rows: string[][]; numeric: boolean[] };
type Handle = { number: string; x: number; y: number; isDip: boolean };
type Picture = { figure: { data: Trace[]; layout: { xaxis: Ruler } }; handles: Handle[] };
type Fit = Picture &
  Record<"model" | "background" | "name" | "command" | "python", string> &
  Record<"columns" | "values", Record<string, string[]>> & {
    shapes: string[];
    shareable: Record<string, string>;
  };
type Account = Record<"warnings" | "notes", string[]> & {
  status: string;
  tables: Listing[];
  rows: string[][];
} & {
  result?: { converged: boolean; ranking: Rival[] };
};
type Curve = { name: string; file: number; spec: Spec; cells: Record<string, string>; remark: string };

/** As much of Plotly as the page uses. */
type Packed = { bdata: string };
type Marker = { color: string; size: number; symbol: string };
type Trace = Record<"x" | "y", Packed> &
  Partial<{ name: string; yaxis: string; marker: Marker; error_y: object }>;
type Ruler = Record<"_offset" | "_length", number> & {
  type: string;
  range: number[];
  tickvals?: number[];
  title: { standoff?: number };
};
declare const Plotly: Record<
  "newPlot" | "react" | "relayout",
  (node: HTMLElement, content: object) => Promise<void>
>;
