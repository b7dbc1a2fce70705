-- Which countries' readers stay longest on each part of a site?
%default least 5

visits = LOAD '$folder/visits-*.tsv' AS (reader:long, page:chararray, seconds:int);
readers = LOAD '$folder/readers.csv' USING PigStorage(',') AS (id:long, country:chararray);

SPLIT visits INTO stays IF seconds >= $least, glances OTHERWISE;
known = JOIN stays BY reader LEFT OUTER, readers BY id;
groups = GROUP known BY (country, page);
totals = FOREACH groups GENERATE FLATTEN(group), COUNT(known) AS stays, AVG(known.seconds) AS mean;
ranked = ORDER totals BY mean DESC;
longest = LIMIT ranked 3;

DUMP longest;
STORE glances INTO '$folder/glances';
